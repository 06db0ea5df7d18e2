/* The rules between the settings that secure connections, and their files. Private to config/. */
#pragma once

#include "config/settings.h"

bool connections_load(struct settings *settings, struct error *err);
void connections_clear(struct settings *settings);
