/* Takes the place of packets.c in a build without OpenCSD's headers. */
#include "trace/etm/packets.h"

struct error *opencsd_load(struct opencsd **library)
{
	*library = NULL;
	return error_new("this hotlens was built without OpenCSD; install libopencsd-dev "
	                 "(opencsd-devel on Fedora) and build it again");
}

void opencsd_free(struct opencsd *library)
{
	(void)library;
}

struct error *packet_parser_new(struct opencsd *library, const struct etm_unit *unit,
                                struct packet_sink sink, struct packet_parser **parser)
{
	(void)unit, (void)sink, (void)parser;
	return opencsd_load(&library);
}

void packet_parser_free(struct packet_parser *parser)
{
	(void)parser;
}

void packet_parser_feed(struct packet_parser *parser, struct bytes bytes, uint64_t index)
{
	(void)parser, (void)bytes, (void)index;
}

void packet_parser_reset(struct packet_parser *parser)
{
	(void)parser;
}
