#pragma once

#include <gmock/gmock.h>

#include <functional>
#include <initializer_list>

#include "bolide/error.h"

namespace bolide {

inline void expect_error(const std::function<void()>& action, ErrorCode code,
                         std::initializer_list<const char*> words) {
  try {
    action();
    ADD_FAILURE() << "expected an error about " << *words.begin();
  } catch (const Error& error) {
    EXPECT_EQ(error.code(), code) << error.what();
    for (const char* word : words) EXPECT_THAT(error.what(), testing::HasSubstr(word));
  }
}

}  // namespace bolide
