/* The commands, in the order of the help. */
#include "cli/command.h"

extern const struct command annotate_command;
extern const struct command report_command;
extern const struct command why_command;
extern const struct command script_command;
extern const struct command diff_command;
extern const struct command html_command;
extern const struct command export_command;
extern const struct command mem_report_command;
extern const struct command c2c_report_command;
extern const struct command bundle_command;
extern const struct command evlist_command;
extern const struct command buildid_list_command;
extern const struct command buildid_cache_command;
extern const struct command record_command;
extern const struct command mem_record_command;
extern const struct command c2c_record_command;
extern const struct command top_command;
extern const struct command stat_command;
extern const struct command list_command;
extern const struct command doctor_command;
extern const struct command version_command;

const struct command *const commands[] = {
    &report_command,        &annotate_command,
    &why_command,           &script_command,
    &diff_command,          &html_command,
    &export_command,        &mem_report_command,
    &c2c_report_command,    &bundle_command,
    &evlist_command,        &buildid_list_command,
    &buildid_cache_command, &record_command,
    &mem_record_command,    &c2c_record_command,
    &top_command,           &stat_command,
    &list_command,          &doctor_command,
    &version_command,       NULL, /* ends the list */
};
