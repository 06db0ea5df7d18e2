#pragma once

int command_make_guest(int argc, char **argv);
