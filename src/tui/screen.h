/* The terminal, through ncurses, which no other file knows of. There is one screen at a time. */
#pragma once

#include "base/error.h"
#include "tui/line.h"

/* The name of a key: a character, or "Enter", "Esc", "Tab", "Shift-Tab", "Up", "Ctrl-C" and so on.
 */
struct key {
	char name[16]; /* empty if the time ran out, or the screen must only be drawn again */
	int row;       /* of a "Click" */
};

struct screen_area {
	int top, left, height, width;
};

struct tui_screen;

/* From here on, a fatal signal restores the terminal first. */
struct error *screen_open(struct tui_screen **screen) MUST_CHECK;
void screen_close(struct tui_screen *screen);

/* Restores the terminal for a program that is about to die. It does nothing unless a screen is
 * open. */
void screen_restore_terminal(void);

/* Restores the terminal, then raises the signal again. Its handler must have been reset. */
void screen_end_by_signal(int number);

struct screen_area screen_whole(void);

/* Fills a row of the area, leaving out the first `shift` columns of the line. */
void screen_draw(const struct tui_screen *screen, struct screen_area area, int row,
                 const struct line *line, int shift);
void screen_show(void);

/* Until the next key is read, Ctrl-C ends the program, so that long work can be given up. */
void screen_allow_interrupt(void);

/* Waits without end if `timeout_ms` is negative. A terminal that is gone gives Ctrl-C. */
struct key screen_read_key(const struct tui_screen *screen, int timeout_ms);
