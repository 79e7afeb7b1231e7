#include "sim/violation.h"

namespace ak::sim {

std::string Describe(Site site) {
    const std::string path = site.file;
    return path.substr(path.find_last_of('/') + 1) + ":" + std::to_string(site.line);
}

const char* Name(Pipe pipe) {
    constexpr const char* names[] = {"S", "MTE2", "V", "MTE3", "ALL"};
    return names[static_cast<int>(pipe)];
}

}  // namespace ak::sim
