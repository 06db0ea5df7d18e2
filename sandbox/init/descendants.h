/* The processes below this one, as /proc shows them. */
#pragma once

/* One that is born meanwhile may be missed. */
void descendants_signal(int signal);
