// The command line: which flag fills which option. This is all that the program sees of CLI11.
#pragma once

namespace bolide::cli {

// Returns the exit status: 1 for a failure, 2 for a command line that cannot be read.
int run_program(int count, char** arguments);

}  // namespace bolide::cli
