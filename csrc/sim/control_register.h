// A core's CTRL register: the three bits that change results, and what each instruction needs of them.
#pragma once

#include <optional>

#include "sim/violation.h"

namespace ak::sim {

class ControlRegister {
public:
    // An earlier kernel may have left anything, so even cores start with every bit wrong and odd ones right.
    ControlRegister(int arch, uint32_t core_index);

    uint64_t Read();
    void Write(uint64_t value, Site site);
    // Constructing a TPipe resets some of the bits on the 950.
    void OpenPipe();

    void RequireModeFor(const Instruction& instruction, Site site) const;
    void RequireRestored() const;

private:
    uint64_t AfterOpenPipe(uint64_t value) const;

    int arch_;
    uint64_t at_start_;
    uint64_t value_;
    uint64_t known_ = 0;  // The bits that the kernel has read or set. Any other is right only by luck.
    std::optional<Site> last_write_;
};

}  // namespace ak::sim
