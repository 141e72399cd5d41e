// locate_model MODEL REVISION weights|no-weights|adapter, for the Python tests. Prints a line for each report of
// progress, and then the folder or the error.
#include <cstdio>
#include <string_view>

#include "bolide/error.h"
#include "weights/hub/hub.h"

int main(int count, char** arguments) {
  if (count != 4) return 2;
  const auto report = [](const bolide::DownloadProgress& progress) {
    std::printf("progress\t%s\t%ld\t%ld\n", progress.file.c_str(), progress.received_bytes, progress.total_bytes);
    std::fflush(stdout);
  };
  try {
    const std::string_view kind = arguments[3];
    const auto folder = bolide::locate_model(arguments[1], {.revision = arguments[2],
                                                            .weights = kind != "no-weights",
                                                            .finds_gguf = kind != "adapter",
                                                            .is_adapter = kind == "adapter",
                                                            .on_download = report});
    std::printf("folder\t%s\n", folder.c_str());
    return 0;
  } catch (const bolide::Error& error) {
    std::printf("error\t%s\n", error.what());
    return 1;
  }
}
