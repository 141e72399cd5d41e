#include "core/error.h"

namespace bolide {

void fail_with(ErrorCode code, fmt::string_view format, fmt::format_args arguments) {
  throw Error(code, fmt::vformat(format, arguments));
}

}  // namespace bolide
