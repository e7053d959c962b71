#include "base/text.h"
#include "support/support.h"
#include "table/json.h"
#include "table/text.h"
#include "tui/table_lines.h"

enum field {
	SHARE,
	SAMPLES,
	NAME,
};

struct function {
	const char *name;
	uint64_t samples;
};

static struct cell get(const struct cell_request *request)
{
	const struct function *row = (const struct function *)request->model + request->row;
	if (request->column->field == SHARE)
		return cell_share(percent_of(row->samples, 1000));
	return request->column->field == NAME ? cell_text(row->name)
	                                      : cell_count(row->samples + request->part);
}

static struct table table_of(const struct function *rows, size_t count)
{
	static const struct table_column columns[] = {
	    {"percent", "Share", SHARE, .flags = COLUMN_FITS, .upper = " Cost ", .group = "cost"},
	    {"samples", "Samples", SAMPLES, .flags = COLUMN_CONTINUES, .group = "cost"},
	    {"name", .field = NAME},
	    {NULL, "Name", NAME, .flags = COLUMN_WORDS},
	};
	struct table table = {rows, get, .row_count = count};
	table_add_columns(&table, columns, ARRAY_COUNT(columns));
	return table;
}

static const struct function functions[] = {{"add<a,b>", 998}, {"\033[2J", 2}, {NULL, 0}};

static void assert_text(struct table_text writer, const char *expected)
{
	AUTO(strbuf_free) struct strbuf text = {0};
	writer.out = &text;
	table_put_heading(&writer);
	table_put_rows(&writer);
	table_text_free(&writer);
	assert_string_equal(strbuf_string(&text), expected);
}

static void text_is_aligned_and_harmless(void **state)
{
	(void)state;
	AUTO(table_free) struct table table = table_of(functions, 2);
	table_fit(&table);
	assert_text((struct table_text){.table = &table}, "# ---- Cost -----          \n"
	                                                  "#  Share  Samples  Name\n"
	                                                  "# ......  .......  ........\n"
	                                                  "#\n"
	                                                  "  99.80%      998  add<a,b>\n"
	                                                  "   0.20%        2  \\x1b[2J\n");
}

static void no_name_holds_the_separator(void **state)
{
	(void)state;
	AUTO(table_free) struct table table = table_of(functions, 1);
	table.columns.items[0].upper = NULL;
	assert_text((struct table_text){&table, .separator = ","},
	            "# Share,Samples,Name\n99.80%,998,add<a.b>\n");
}

static void colours_and_parts_take_no_room_of_their_own(void **state)
{
	(void)state;
	AUTO(table_free) struct table table = {functions, get, .row_count = 1};
	vec_push(&table.columns, (struct table_column){NULL, "S", SHARE, .width = 8});
	vec_push(&table.columns,
	         (struct table_column){NULL, "N", SAMPLES, 10, .parts = 2, .part_width = 5});
	vec_push(&table.columns, (struct table_column){NULL, "Name", NAME, 3, .flags = COLUMN_CLIPS});
	const char *heading = "#        S           N  Nam\n# ........  ..........  ...\n#\n";
	AUTO_FREE char *padded = xasprintf("%s  \033[31m  99.80%%\033[m    998  999  add\n", heading);
	AUTO_FREE char *bare = xasprintf("%s    \033[31m99.80%%\033[m    998  999  add\n", heading);
	assert_text((struct table_text){&table, .color = true}, padded);
	assert_text((struct table_text){&table, .color = true, .colors_only_values = true}, bare);
}

static void json_has_the_named_columns_with_their_types(void **state)
{
	(void)state;
	AUTO(table_free) struct table table = table_of(functions + 1, 2);
	AUTO(strbuf_free) struct strbuf text = {0};
	json_table(&(struct json){.out = &text}, NULL, &table);
	assert_string_equal(strbuf_string(&text),
	                    "[\n{\"cost\":{\"percent\":0.2,\"samples\":2},\"name\":\"\\u001b[2J\"},"
	                    "\n{\"cost\":{\"percent\":0,\"samples\":0},\"name\":null}]");
}

static void the_browser_shows_what_text_prints(void **state)
{
	(void)state;
	struct generator generator = {1};
	struct function rows[1500];
	for (size_t i = 0; i < ARRAY_COUNT(rows); i++)
		rows[i] = (struct function){&"a_long_name\x01_of_code"[random_below(&generator, 19)],
		                            random_below(&generator, 1001)};
	AUTO(table_free) struct table table = table_of(rows, ARRAY_COUNT(rows));
	table_fit_rows(&table, 0, table.row_count, 3, screen_width);
	for (size_t row = 0; row < table.row_count; row++) {
		AUTO(strbuf_free) struct strbuf printed = {0}, shown = {0};
		AUTO(table_text_free) struct table_text writer = {&table, .out = &printed};
		AUTO(line_free) struct line line = {0};
		table_put_row(&writer, row);
		line_put_indented_row(&line, &table, row);
		line_to_text(&line, &shown);
		strbuf_putc(&shown, '\n');
		assert_string_equal(strbuf_string(&shown), strbuf_string(&printed));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
	    cmocka_unit_test(text_is_aligned_and_harmless),
	    cmocka_unit_test(no_name_holds_the_separator),
	    cmocka_unit_test(colours_and_parts_take_no_room_of_their_own),
	    cmocka_unit_test(json_has_the_named_columns_with_their_types),
	    cmocka_unit_test(the_browser_shows_what_text_prints),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
