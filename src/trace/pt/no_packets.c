/* Stands in for packets.c in a build without libipt's header. */
#include "trace/pt/packets.h"

struct error *libipt_load(struct libipt **library)
{
	*library = NULL;
	return error_new(
	    "this hotlens was built without libipt; install libipt-dev and build it again");
}

struct error *ipt_parser_init(struct ipt_parser *parser, const struct libipt *library)
{
	*parser = (struct ipt_parser){.library = library};
	return error_new("libipt is not loaded");
}

void ipt_parser_free(struct ipt_parser *parser)
{
	(void)parser;
}

struct packet ipt_parse(struct ipt_parser *parser, struct bytes bytes)
{
	(void)parser;
	(void)bytes;
	return (struct packet){.type = PACKET_BAD, .size = 1};
}
