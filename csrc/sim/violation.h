// The rules that a kernel can break, and how a check reports one.
#pragma once

#include <string>

#include "ascendc/core.h"

namespace ak::sim {

using namespace ak::ascendc;

// Each name appears in fault messages and in docs/simulator.md.
namespace rule {
constexpr char kGlobalBounds[] = "global-bounds";
constexpr char kStrayWrite[] = "stray-write";
constexpr char kCoreRace[] = "core-race";
constexpr char kBufferBounds[] = "buffer-bounds";
constexpr char kMisaligned[] = "misaligned";
constexpr char kUseAfterFree[] = "use-after-free";
constexpr char kLeak[] = "leak";
constexpr char kMisuse[] = "misuse";
constexpr char kResourceLimit[] = "resource-limit";
constexpr char kNeverWritten[] = "never-written";
constexpr char kHazard[] = "hazard";
constexpr char kUnpairedFlag[] = "unpaired-flag";
constexpr char kHang[] = "hang";
constexpr char kParameterRange[] = "parameter-range";
constexpr char kOverlap[] = "overlap";
constexpr char kUnsupportedType[] = "unsupported-type";
constexpr char kRoundingMode[] = "rounding-mode";
constexpr char kControlBit[] = "control-bit";
constexpr char kEmptyMask[] = "empty-mask";
constexpr char kSilentTrap[] = "silent-trap";
}  // namespace rule

// A broken rule, as a check throws it. The simulator adds the kernel and the core, and makes it a
// KernelFault.
struct Violation {
    const char* rule;
    Site site;
    std::string what;
};

// "file.h:57", without the directories of the machine that built it.
std::string Describe(Site site);
const char* Name(Pipe pipe);

namespace detail {
inline void Append(std::string& text, const char* part) { text += part; }
inline void Append(std::string& text, const std::string& part) { text += part; }
inline void Append(std::string& text, int64_t part) { text += std::to_string(part); }
inline void Append(std::string& text, Site part) { text += Describe(part); }
inline void Append(std::string& text, Pipe part) { text += Name(part); }
}  // namespace detail

template <typename... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void Fail(const char* rule, Site site, Parts... parts) {
    std::string what;
    (detail::Append(what, parts), ...);
    throw Violation{rule, site, what};
}

inline void RequireRange(const char* what, int64_t value, int64_t low, int64_t high, Site site) {
    if (value < low || value > high) {
        Fail(rule::kParameterRange, site, what, " is ", value, ", outside ", low, " to ", high);
    }
}

}  // namespace ak::sim
