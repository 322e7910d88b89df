#include "workspace/watcher.h"

#include <poll.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/ids.h"
#include "base/lists.h"
#include "workspace/answers.h"
#include "workspace/aside.h"
#include "workspace/covers.h"
#include "workspace/events.h"
#include "workspace/expiry.h"
#include "workspace/judge.h"

/* Closing an inotify descriptor takes longer than a short run, so until this it only polls. */
#define INOTIFY_AFTER_MS 100

/* It rests so many times as long as a look has taken, and that long at least. */
#define POLL_REST 4
#define POLL_MS 10
#define FULL_REST 200 /* when each folder has a watch */
#define FULL_MS 1000
#define FULL_MS_MAX 10000
#define NEWS_REST 100 /* for what is not urgent, but never for longer than FULL_MS */
#define URGENT_REST 2

#define SETTLE_MS 2 /* for the writer to finish */
#define READ_EVERY_MS 10
#define COUNT_EVERY_MS 100
#define KEEP_ALIVE_MS 10000
#define ANSWERS_TIMEOUT_MS 500
#define SOCKET_LIST_BYTES_MAX (16 * MIB)

struct watcher {
	struct workspace *workspace;
	const struct watcher_config *config;
	struct judge judge;
	struct events events;
	struct authors authors;
	uint64_t began_ms, answers_offered_ms;
	uint64_t full_at_ms, news_at_ms, urgent_at_ms, read_at_ms, count_at_ms, alive_at_ms;
	bool is_alone; /* the supervisor has gone */
};

static void count_writes(struct watcher *watcher)
{
	uint64_t start_us = clock_now_us();
	int64_t before_ns = clock_coarse_ns();
	if (*watcher->config->proc_fd >= 0)
		authors_count(&watcher->authors,
			      watcher->config->count_writes(watcher->config->context), before_ns);
	watcher->count_at_ms =
		clock_now_ms() +
		max_u64(COUNT_EVERY_MS, (clock_now_us() - start_us) * FULL_REST / 1000);
}

static int ask_for_cover(const struct watcher *watcher, struct cover cover, struct error *err)
{
	struct strings parts[COVER_PART_COUNT] = { { &cover.path, 1 },
						   { &cover.origin.label, 1 },
						   { &cover.text, cover.text != NULL } };
	AUTO_CLOSE int fd = lists_write(parts, COVER_PART_COUNT);
	struct watcher_message message = { FROM_WATCHER_COVER,
					   .cover = { fd, cover.kind, cover.origin.kind } };
	int status =
		fd < 0 ? fd
		       : channel_send(watcher->config->channel_fd, &WATCHER_PROTOCOL, &message, -1);
	return status < 0 && status != -EPIPE ? fail(err, status, "cover %s", cover.path) : 0;
}

static bool move_answers(void *context, const char *path, const struct text *content)
{
	struct watcher *watcher = context;
	if (watcher->judge.is_final || !watcher->config->has_copies ||
	    content->size > ANSWERS_BYTES_MAX || manifest_file(&watcher->judge.before, path))
		return false;
	if (content->size == 0)
		return true;

	/* The supervisor overwrites the file, which may be the user's after all. */
	AUTO_POOL struct pool pool = { 0 };
	struct aside aside = { ASIDE_DISARMED, path, FROM_ANSWERS.label, .mode = S_IFREG | 0644 };
	if (watcher->answers_offered_ms == 0) {
		if (aside_save(&pool, watcher->workspace->survey.store.state_folder, &aside,
			       content, &(struct error){ 0 }) < 0)
			return false;
		findings_add(
			&watcher->workspace->findings, ACTION_DISARMED, path,
			"disarmed %s: the sandbox keeps its own copy from now on. To take it outside too: hutch accept %s",
			path, path);
		watcher->answers_offered_ms = clock_now_ms();
		ask_for_cover(watcher, (struct cover){ STEP_REDIRECT, path, FROM_ANSWERS },
			      &(struct error){ 0 });
	}
	return clock_now_ms() - watcher->answers_offered_ms < ANSWERS_TIMEOUT_MS;
}

/* The list has each name as its program spelled it. Those of the sandbox's are in another. */
static bool is_hosts_socket(const char *name)
{
	AUTO_POOL struct pool pool = { 0 };
	AUTO_TEXT struct text list = { 0 };
	read_trusted("/proc/self/net/unix", SOCKET_LIST_BYTES_MAX, &list);
	return strstr(text_string(&list), pool_printf(&pool, "/%s\n", name)) ||
	       strstr(text_string(&list), pool_printf(&pool, " %s\n", name));
}

static void find_covers(struct watcher *watcher, struct covers *covers, const struct folder *folder,
			struct file *file)
{
	const struct run *run = &watcher->workspace->run;
	const struct file_path path = folder_path(folder, file->name);
	file->entry.flags |= ENTRY_WEIGHED;
	if (run_holder(run, RUN_COPIED, path.text) || run_holder(run, RUN_LATE, path.text))
		return;
	if (S_ISSOCK(file->entry.mode) && is_hosts_socket(file->name))
		covers_add(covers, (struct cover){ STEP_DENY, path.text, FROM_SOCKET });

	/* Git renames its lock over the file, and would take the cover along. */
	if (!ends_with(file->name, ".lock"))
		covers_add_secret(covers, folder, file);
}

static int cover_news(struct watcher *watcher, struct error *err)
{
	struct workspace *workspace = watcher->workspace;
	AUTO_POOL struct pool pool = { 0 };
	struct covers covers = { &pool, workspace, watcher->config->has_copies,
				 .hides_git_config = true };
	bool has_links = false;
	FOR_EACH_FOLDER (folder, &workspace->survey.manifest) {
		FOR_EACH_FILE (file, folder) {
			uint32_t flags = file->entry.flags;
			if ((flags & (ENTRY_WEIGHED | ENTRY_SUSPECT)) ||
			    !(flags & (ENTRY_USERS | ENTRY_OWN)))
				continue;
			has_links |= (flags & ENTRY_USERS) && file->entry.links > 1 &&
				     folder_has(folder, ENTRY_PACKAGES);
			if (S_ISSOCK(file->entry.mode) || (flags & ENTRY_USERS))
				find_covers(watcher, &covers, folder, file);
		}
	}
	tracked_free(&covers.tracked);

	struct strings stuck = { 0 };
	if (has_links)
		links_break(workspace, &pool, &stuck, &(size_t){ 0 });
	for (size_t i = 0; i < stuck.count; i++)
		covers_add(&covers,
			   (struct cover){ STEP_PROTECT, stuck.items[i], COVER_LINK_ORIGIN });

	int status = pool_check(&pool, err);
	for (const struct cover *cover = covers.items;
	     status == 0 && cover < covers.items + covers.count; cover++) {
		status = ask_for_cover(watcher, *cover, err);
		if (cover->kind != STEP_PIN)
			run_add(&workspace->run, RUN_LATE, cover->path);
	}
	return status;
}

/* An undo may have moved the baseline. Then what we remember may be gone from the store. */
static int lock(struct watcher *watcher, struct error *err)
{
	struct survey *survey = &watcher->workspace->survey;
	struct run *run = &watcher->workspace->run;
	uint64_t baseline = run->baseline;
	if (store_lock(&survey->store, err) < 0)
		return err->code;
	int status = run_read_baseline(run);
	if (status < 0)
		return fail(err, status, "read the run's file in %s", survey->store.path);
	if (run->baseline == baseline)
		return 0;
	FOR_EACH_FOLDER (folder, &survey->manifest)
		FOR_EACH_FILE (file, folder)
			file->entry.flags &= ~(uint32_t)ENTRY_KEPT;
	survey->has_changed = true;
	return 0;
}

static int update(struct watcher *watcher, bool is_full, struct error *err)
{
	struct survey *survey = &watcher->workspace->survey;
	events_read(&watcher->events);
	is_full |= watcher->events.has_lost;
	events_take(&watcher->events, &survey->manifest);
	if (survey_update(survey, is_full, err) < 0)
		return err->code;

	/* A command may close its files to us. Changing their modes is the last resort. */
	if (survey->lacks_rights && !survey->opens_up) {
		ids_take_rights();
		survey->opens_up = true;
		if (survey_update(survey, true, err) < 0)
			return err->code;
	}
	if (!survey->has_changed)
		return 0;
	authors_flush(survey);
	count_writes(watcher);
	survey_attribute(survey, authors_find, &watcher->authors);
	return 0;
}

/* If the user's own edit has been set aside, they should not learn of it hours later. */
static void tell_news(struct watcher *watcher)
{
	struct judge *judge = &watcher->judge;
	const struct strings *parts = &watcher->workspace->findings.parts;
	size_t count = parts->count;
	if (!judge->has_disarmed_users)
		return;
	judge->has_disarmed_users = false;
	disarm_tell(judge);
	struct watcher_message message = { FROM_WATCHER_NOTICE };
	if (parts->count > count &&
	    refuse(&message.notice.error, "%s", parts->items[parts->count - 1]))
		watcher_send(watcher->config->channel_fd, message);
}

static int look(struct watcher *watcher, bool is_full, struct error *err)
{
	if (update(watcher, is_full, err) < 0)
		return err->code;
	watcher->judge.is_waiting = false;
	if (judge_has_work(&watcher->judge) && !judge_is_at_rest(&watcher->judge)) {
		int status = lock(watcher, err) ?: judge_settle(&watcher->judge, err);
		store_unlock(&watcher->workspace->survey.store);
		tell_news(watcher);
		if (status < 0)
			return status;
	}
	return cover_news(watcher, err);
}

static bool is_only_run(struct store *store)
{
	AUTO_POOL struct pool pool = { 0 };
	const uint64_t *ids = store_list(store, &pool, STORE_RUNNING, &(struct error){ 0 });
	return ids && ids[0] && !ids[1];
}

/* A run that can't be recorded keeps its file, so that a later process tries again. */
static void save_record(struct watcher *watcher, const char *label, bool is_last)
{
	struct workspace *workspace = watcher->workspace;
	struct survey *survey = &workspace->survey;
	struct error err;
	bool has_news = survey->has_changed || survey->manifest_id != workspace->run.baseline;
	if (has_news && ((survey->keeps && contents_read(survey, true, &err) < 0) ||
			 survey_save(survey, &err) < 0 ||
			 workspace_record(workspace, &workspace->run, label, &err) < 0))
		findings_add(
			&workspace->findings, ACTION_REPORTED, survey->store.top,
			"the run's changes are not recorded yet: %s. Free some space before you change more, so that hutch undo can tell them from yours",
			err.text);
	else if (is_last)
		run_remove(&workspace->run, &survey->store);
	if (survey->stored_bytes > 0)
		expiry_drop_manifests(&survey->store);
}

static int record(struct watcher *watcher, const char *label, bool is_last, struct error *err)
{
	struct survey *survey = &watcher->workspace->survey;
	struct judge *judge = &watcher->judge;
	if (lock(watcher, err) < 0)
		return err->code;
	if (is_last && faccessat(survey->store.fd, STORE_ANSWERS, F_OK, 0) == 0 &&
	    is_only_run(&survey->store))
		answers_remove_placeholders(&survey->store);

	/* Under --cow, a command that has ended leaves nothing to judge, record or hide. */
	if (update(watcher, !is_last || run_can_write(&watcher->workspace->run), err) < 0)
		return err->code;
	judge->is_final = true;
	judge_forget(&survey->manifest);
	int status = judge_settle(judge, err);
	for (; status == 0 && judge->is_waiting; status = judge_settle(judge, err)) {
		clock_sleep_ms(POLL_MS);
		if (update(watcher, true, err) < 0)
			return err->code;
	}
	judge->is_final = false;
	if (status < 0 || (!is_last && cover_news(watcher, err) < 0))
		return err->code;
	authors_report(watcher->workspace);
	save_record(watcher, label, is_last);
	disarm_tell(judge);
	if (watcher->is_alone)
		workspace_save_unreported(watcher->workspace);
	store_unlock(&survey->store);
	return 0;
}

static int hand_over(struct watcher *watcher, struct error *err)
{
	struct findings *findings = &watcher->workspace->findings;
	disarm_tell(&watcher->judge);
	AUTO_CLOSE int fd = findings->parts.count > 0 ? lists_write(&findings->parts, 1) : -1;
	struct watcher_message message = { FROM_WATCHER_FINDINGS,
					   .findings = { fd, findings->changed_files } };
	int status = fd < -1 ? fd
			     : channel_send(watcher->config->channel_fd, &WATCHER_PROTOCOL,
					    &message, -1);
	if (status < 0)
		return fail(err, status, "report on the workspace");
	findings_free(findings);
	return 0;
}

/* The sandbox dies with its supervisor, but not at once. */
static int finish_alone(struct watcher *watcher, struct error *err)
{
	watcher->is_alone = true;
	while (poll(&(struct pollfd){ watcher->config->sandbox_pidfd, POLLIN }, 1, FULL_MS) <= 0)
		look(watcher, true, err);
	return record(watcher, NULL, true, err);
}

/* Returns 1 to go on. */
static int serve(struct watcher *watcher, struct error *err)
{
	struct watcher_message message;
	if (watcher_receive(watcher->config->channel_fd, WATCHER_SERVES, &message) < 0)
		return finish_alone(watcher, err);
	if (message.kind == TO_WATCHER_PROC) {
		*watcher->config->proc_fd = message.proc.proc_fd;
		return 1;
	}
	enum watcher_request request = message.request.request;
	const char *label = message.request.label[0] ? message.request.label : NULL;
	int status = 0;
	if (request == WATCHER_LOOK)
		status = look(watcher, true, err);
	else if (request != WATCHER_TELL)
		status = record(watcher, label, request == WATCHER_FINISH, err);
	if (status == 0 && (status = hand_over(watcher, err)) == -EPIPE &&
	    request != WATCHER_FINISH)
		return finish_alone(watcher, err);
	return status ?: request != WATCHER_FINISH;
}

static uint64_t next_look_ms(const struct watcher *watcher)
{
	uint64_t at_ms = watcher->full_at_ms;
	if (watcher->events.is_urgent || watcher->events.has_lost)
		at_ms = min_u64(at_ms, watcher->urgent_at_ms);
	if (watcher->judge.is_waiting)
		at_ms = min_u64(at_ms, watcher->urgent_at_ms + POLL_MS);
	return watcher->events.has_news ? min_u64(at_ms, watcher->news_at_ms) : at_ms;
}

static int take_turn(struct watcher *watcher, struct error *err)
{
	struct events *events = &watcher->events;
	uint64_t start_us = clock_now_us();
	bool is_full = start_us / 1000 >= watcher->full_at_ms;
	if (look(watcher, is_full, err) < 0)
		return err->code;
	if (clock_now_ms() >= watcher->began_ms + INOTIFY_AFTER_MS)
		events_watch(events, &watcher->workspace->survey.manifest);

	uint64_t now_ms = clock_now_ms(), cost_us = clock_now_us() - start_us;
	uint64_t rest_ms = events->is_whole ? max_u64(FULL_MS, cost_us * FULL_REST / 1000)
					    : max_u64(POLL_MS, cost_us * POLL_REST / 1000);
	if (is_full || (!events->is_whole && watcher->full_at_ms > now_ms + FULL_MS))
		watcher->full_at_ms =
			now_ms + min_u64(rest_ms, max_u64(FULL_MS_MAX, cost_us * POLL_REST / 1000));
	watcher->news_at_ms = now_ms + min_u64(FULL_MS, cost_us * NEWS_REST / 1000);
	watcher->urgent_at_ms = now_ms + min_u64(COUNT_EVERY_MS, cost_us * URGENT_REST / 1000);
	return 1;
}

/* Returns 1 to go on. */
static int attend(struct watcher *watcher, struct error *err)
{
	uint64_t now_ms = clock_now_ms(),
		 due_ms = min_u64(next_look_ms(watcher), watcher->count_at_ms);

	/* Until the sandbox's /proc has come, all that it writes would seem to be the user's. */
	if (*watcher->config->proc_fd < 0)
		due_ms = max_u64(due_ms, watcher->began_ms + INOTIFY_AFTER_MS);

	bool reads = now_ms >= watcher->read_at_ms;
	struct pollfd waits[] = { { watcher->config->channel_fd, POLLIN },
				  { reads ? watcher->events.fd : -1, POLLIN } };
	if (!reads)
		due_ms = min_u64(due_ms, watcher->read_at_ms);
	if (poll(waits, COUNT_OF(waits), (int)excess(due_ms, now_ms)) < 0 && errno != EINTR)
		return fail(err, -errno, "watch the workspace");
	if (waits[0].revents)
		return serve(watcher, err);
	if (waits[1].revents) {
		clock_sleep_ms(SETTLE_MS);
		events_read(&watcher->events);
		watcher->read_at_ms = clock_now_ms() + READ_EVERY_MS;
	}

	now_ms = clock_now_ms();
	if (now_ms >= watcher->alive_at_ms) {
		run_keep_alive(&watcher->workspace->run);
		watcher->alive_at_ms = now_ms + KEEP_ALIVE_MS;
	}
	if (now_ms >= next_look_ms(watcher))
		return take_turn(watcher, err);
	if (now_ms >= watcher->count_at_ms || waits[1].revents)
		count_writes(watcher);
	return 1;
}

void watcher_run(struct workspace *workspace, const struct watcher_config *config)
{
	uint64_t now_ms = clock_now_ms();
	struct watcher watcher = {
		workspace,
		config,
		.judge = { workspace, &workspace->run, .moves_answers = move_answers,
			   .context = &watcher },
		.events = { .fd = -1 },
		.authors = { &workspace->run, .counted_ns = config->started_ns },
		.began_ms = now_ms,
		.full_at_ms = now_ms + POLL_MS,
		.count_at_ms = now_ms + POLL_MS,
		.alive_at_ms = now_ms + KEEP_ALIVE_MS,
	};

	struct error err;
	int status;
	while ((status = attend(&watcher, &err)) > 0)
		continue;
	store_unlock(&workspace->survey.store);
	if (status < 0) {
		watcher_send(config->channel_fd,
			     (struct watcher_message){ FROM_WATCHER_FAILED, .failed = { err } });
		disarm_tell(&watcher.judge);
		if (store_lock(&workspace->survey.store, &err) == 0)
			workspace_save_unreported(workspace);
		store_unlock(&workspace->survey.store);
	}
	expiry_note(workspace->survey.store.state_folder, workspace->survey.stored_bytes);
}
