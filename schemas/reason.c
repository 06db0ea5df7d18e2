#include "schemas/reason.h"

const char *const reason_names[] = {"exit",
                                    "signal",
                                    "timeout",
                                    "out_of_memory",
                                    "disk_full",
                                    "too_many_processes",
                                    "start_failed",
                                    "input_failed",
                                    "output_failed",
                                    "expired",
                                    "dependency_failed",
                                    "worker_lost",
                                    "invalid",
                                    NULL};
