/* The command line. Options may stand on either side of the file. */
#include <sched.h>

#include "front/batch/batch.h"

static const struct runner *const RUNNERS[] = { &LOCAL_RUNNER, &NOMAD_RUNNER };

static int read_amount(const char *flag, enum unit unit, const char *text, uint64_t most,
		       uint64_t *amount, struct error *err)
{
	/* The advice of units_parse() is for limits, which can be lifted. */
	if (same(text, "0") || same(text, "none"))
		return refuse(err, "%s: give an amount from 1 to %s", flag,
			      units_format(unit, most).text);
	if (units_parse(unit, text, amount, err) < 0)
		return error_prefix(err, "%s", flag);
	if (*amount > most)
		return refuse(err, "%s: the most is %s", flag, units_format(unit, most).text);
	return 0;
}

static int read_runner(struct batch *batch, const char *name, struct error *err)
{
	for (size_t i = 0; i < COUNT_OF(RUNNERS); i++)
		if (same(name, (batch->runner = RUNNERS[i])->name))
			return 0;
	return refuse(err, "--on: '%.64s' is neither local nor nomad", name);
}

static int read_default(struct batch *batch, const char *const **words, struct error *err)
{
	const char *one[] = { **words, NULL, NULL };
	const struct option_spec *option = option_find(after_prefix(one[0], "--"));
	if (option && option->argument && (*words)[1] && !after_prefix((*words)[1], "--"))
		one[1] = *++*words;
	struct command_line line = { batch->defaults };
	struct front_switches front = { 0 };
	if (options_split(&batch->pool, one, &front, &line, err) < 0 ||
	    pool_check(&batch->pool, err) < 0)
		return err->code;
	batch->defaults = line.settings;
	batch->wants_help |= front.help;
	return front.help ? 0
			  : job_check_setting(&line.settings.items[line.settings.count - 1], err);
}

/* Moves on to the value, if that is a word of its own. */
static int read_option(struct batch *batch, const char *const **words, struct error *err)
{
	const char *value;
	if ((value = options_take_value(words, "--jobs")) ||
	    (value = options_take_value(words, "-j")))
		return read_amount("--jobs", UNIT_COUNT, value, BATCH_AT_ONCE_MAX, &batch->at_once,
				   err);
	if ((value = options_take_value(words, "--max-output")))
		return read_amount("--max-output", UNIT_BYTES, value, BATCH_OUTPUT_BYTES_MAX,
				   &batch->output_bytes, err);
	if ((value = options_take_value(words, "--on")))
		return read_runner(batch, value, err);
	if (same(**words, "--resume"))
		return refuse(err,
			      "there is no --resume: the same command resumes a batch by itself");
	if (!same(**words, "--fresh"))
		return read_default(batch, words, err);
	batch->is_fresh = true;
	return 0;
}

static uint64_t count_cores(void)
{
	cpu_set_t cores;
	return sched_getaffinity(0, sizeof(cores), &cores) == 0 ? (uint64_t)CPU_COUNT(&cores) : 1;
}

int arguments_parse(struct batch *batch, const char *const *words, struct error *err)
{
	batch->runner = &LOCAL_RUNNER;
	batch->output_bytes = BATCH_OUTPUT_BYTES;
	for (bool has_dashes = false; *words; words++) {
		if (!has_dashes && same(*words, "--")) {
			has_dashes = true;
		} else if (!has_dashes && (*words)[0] == '-' && (*words)[1]) {
			if (read_option(batch, &words, err) < 0)
				return err->code;
		} else if (batch->file) {
			return refuse(err, "a batch has one file of jobs, and '%.64s' is a second",
				      *words);
		} else {
			batch->file = *words;
		}
	}
	if (batch->at_once == 0)
		batch->at_once = batch->runner->at_once ?: count_cores();
	if (!batch->file && !batch->wants_help)
		return refuse(
			err,
			"name a file of jobs, or - for standard input. Usage: hutch batch [OPTIONS] FILE");
	return 0;
}
