// From the bytes that a Python encoder gives to a launch's scalars.
#pragma once

#include <stdexcept>
#include <string_view>

#include "launch.h"

namespace ak {

// `bytes` holds the leading fields. The rest are 0.
inline ScalarBytes ScalarsFrom(std::string_view bytes) {
    ScalarBytes scalars = {};
    if (bytes.size() > scalars.size()) throw std::length_error("there are too many bytes of scalars");
    std::memcpy(scalars.data(), bytes.data(), bytes.size());
    return scalars;
}

}  // namespace ak
