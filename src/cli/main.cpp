#include "cli/command_line.h"

int main(int count, char** arguments) { return bolide::cli::run_program(count, arguments); }
