/* Who waits for which notice. */
#pragma once

struct watches;
struct watch;

struct watches *watches_new(void);

/* Every watch must be gone. */
void watches_free(struct watches *watches);

/* Calls those who watch `subject`, or everyone if it is NULL. */
void watches_notify(struct watches *watches, const char *subject);

/* `heard` is called for each notice, and must not add or free a watch. */
struct watch *watch_new(struct watches *watches, const char *subject, void (*heard)(void *context),
                        void *context);
void watch_free(struct watch *watch);
