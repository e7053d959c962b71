#include "tui/screen.h"

#include <errno.h>
#include <locale.h>
#include <signal.h>
#include <unistd.h>

#define NCURSES_WIDECHAR 1
#include <curses.h>

#define CONTROL(letter) ((letter) & 0x1f)

enum {
	ESCAPE_DELAY_MS = 25
};

struct tui_screen {
	SCREEN *curses;
	FILE *keyboard;
	attr_t attributes[LOOK_COUNT];
};

void screen_restore_terminal(void)
{
	if (stdscr && !isendwin())
		endwin();
}

void screen_end_by_signal(int number)
{
	/* A crash may have left a lock taken that ncurses needs. */
	signal(SIGALRM, SIG_DFL);
	alarm(2);
	screen_restore_terminal();
	raise(number);
}

static void catch_fatal_signals(void)
{
	static const int fatal[] = {SIGHUP, SIGINT,  SIGQUIT, SIGILL,  SIGABRT, SIGFPE, SIGSEGV,
	                            SIGSYS, SIGTERM, SIGUSR1, SIGUSR2, SIGXCPU, SIGXFSZ};
	struct sigaction ours = {.sa_handler = screen_end_by_signal, .sa_flags = SA_RESETHAND}, present;
	for (size_t i = 0; i < ARRAY_COUNT(fatal); i++)
		if (sigaction(fatal[i], NULL, &present) == 0 && present.sa_handler == SIG_DFL)
			sigaction(fatal[i], &ours, NULL);
}

/* Colours are only ever those of text on the terminal's own background, be it light or dark. */
static void choose_attributes(struct tui_screen *screen)
{
	static const short colors[LOOK_COUNT] = {[LOOK_HOT] = COLOR_RED,
	                                         [LOOK_WARM] = COLOR_GREEN,
	                                         [LOOK_ADDRESS] = COLOR_MAGENTA,
	                                         [LOOK_STRUCTURE] = COLOR_CYAN};
	screen->attributes[LOOK_STRONG] = screen->attributes[LOOK_HOT] = A_BOLD;
	screen->attributes[LOOK_FAINT] = A_DIM;
	const char *no_color = getenv("NO_COLOR");
	if ((no_color && *no_color) || !has_colors() || use_default_colors() != OK)
		return;
	start_color();
	for (int look = 0; look < LOOK_COUNT; look++)
		if (colors[look] && init_pair(look, colors[look], -1) == OK)
			screen->attributes[look] = COLOR_PAIR(look);
}

struct error *screen_open(struct tui_screen **opened)
{
	FILE *keyboard = isatty(STDIN_FILENO) ? stdin : fopen("/dev/tty", "re");
	if (!keyboard)
		return error_errno(errno, "there is no terminal to read keys from");
	struct tui_screen *screen = NEW(struct tui_screen);
	screen->keyboard = keyboard;
	setlocale(LC_CTYPE, "");
	catch_fatal_signals();
	screen->curses = newterm(NULL, stdout, keyboard);
	if (!screen->curses) {
		screen_close(screen);
		return error_new("TERM names a terminal that this system does not know; set it to one "
		                 "such as xterm-256color, or use --stdio");
	}
	raw();
	noecho();
	nonl();
	curs_set(0);
	keypad(stdscr, true);
	typeahead(-1);
	set_escdelay(ESCAPE_DELAY_MS);
	mousemask(BUTTON1_PRESSED | BUTTON4_PRESSED | BUTTON5_PRESSED, NULL);
	mouseinterval(0);
	choose_attributes(screen);
	*opened = screen;
	return NULL;
}

void screen_close(struct tui_screen *screen)
{
	if (screen->curses) {
		endwin();
		delscreen(screen->curses);
	}
	if (screen->keyboard != stdin)
		fclose(screen->keyboard);
	free(screen);
}

struct screen_area screen_whole(void)
{
	return (struct screen_area){.height = LINES, .width = COLS};
}

void screen_draw(const struct tui_screen *screen, struct screen_area area, int row,
                 const struct line *line, int shift)
{
	if (row < 0 || row >= area.height || area.width <= 0)
		return;
	attr_t base = line->is_highlighted ? A_REVERSE : A_NORMAL;
	attrset(A_NORMAL);
	mvhline(area.top + row, area.left, ' ' | base, area.width);
	int column = -shift;
	vec_each (glyph, &line->glyphs) {
		if (column + glyph->width > area.width)
			break;
		if (column >= !glyph->width) {
			attrset(base ? base
			             : screen->attributes[glyph->look] | (glyph->is_reversed ? A_REVERSE : 0));
			mvaddnwstr(area.top + row, area.left + column, &glyph->character, 1);
		}
		column += glyph->width;
	}
}

void screen_show(void)
{
	refresh();
}

void screen_allow_interrupt(void)
{
	noraw();
	cbreak();
}

static struct key mouse_key(void)
{
	MEVENT event;
	if (getmouse(&event) != OK)
		return (struct key){0};
	if (event.bstate & BUTTON4_PRESSED)
		return (struct key){.name = "Wheel-Up"};
	if (event.bstate & BUTTON5_PRESSED)
		return (struct key){.name = "Wheel-Down"};
	return event.bstate & BUTTON1_PRESSED ? (struct key){"Click", event.y} : (struct key){0};
}

static struct key key_of(int code)
{
	static const struct {
		int code;
		struct key key;
	} named[] = {
	    {KEY_UP, {.name = "Up"}},
	    {KEY_DOWN, {.name = "Down"}},
	    {KEY_LEFT, {.name = "Left"}},
	    {KEY_RIGHT, {.name = "Right"}},
	    {KEY_SLEFT, {.name = "Shift-Left"}},
	    {KEY_SRIGHT, {.name = "Shift-Right"}},
	    {KEY_PPAGE, {.name = "PgUp"}},
	    {KEY_NPAGE, {.name = "PgDn"}},
	    {KEY_HOME, {.name = "Home"}},
	    {KEY_END, {.name = "End"}},
	    {KEY_BTAB, {.name = "Shift-Tab"}},
	    {KEY_F(1), {.name = "F1"}},
	    {KEY_ENTER, {.name = "Enter"}},
	    {'\r', {.name = "Enter"}},
	    {'\n', {.name = "Enter"}},
	    {'\t', {.name = "Tab"}},
	    {' ', {.name = "Space"}},
	    {CONTROL('['), {.name = "Esc"}},
	    {KEY_BACKSPACE, {.name = "Backspace"}},
	    {CONTROL('H'), {.name = "Backspace"}},
	    {0x7f, {.name = "Backspace"}},
	    {CONTROL('C'), {.name = "Ctrl-C"}},
	    {CONTROL('U'), {.name = "Ctrl-U"}},
	};
	for (size_t i = 0; i < ARRAY_COUNT(named); i++)
		if (named[i].code == code)
			return named[i].key;
	return code > ' ' && code <= UINT8_MAX ? (struct key){.name = {(char)code}} : (struct key){0};
}

/* Not through ncurses's handler, which does what a signal handler must not. */
static void suspend(void)
{
	struct sigaction stop = {.sa_handler = SIG_DFL}, handler;
	endwin();
	sigaction(SIGTSTP, &stop, &handler);
	kill(0, SIGTSTP);
	sigaction(SIGTSTP, &handler, NULL);
	doupdate();
}

struct key screen_read_key(const struct tui_screen *screen, int timeout_ms)
{
	raw();
	timeout(timeout_ms);
	int code = getch();
	if (code == ERR && !isatty(fileno(screen->keyboard)))
		code = CONTROL('C');
	if (code == CONTROL('Z'))
		suspend();
	if (code == CONTROL('L'))
		clearok(curscr, true);
	return code == KEY_MOUSE ? mouse_key() : key_of(code);
}
