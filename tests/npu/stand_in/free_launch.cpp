// In place of launch.cpp, for timing the host: a launch does nothing.
#include "launch.h"

namespace stand_in {

void Submit(const ak::Launch&, int, void*) {}

}  // namespace stand_in
