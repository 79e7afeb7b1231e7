// The stand-in's device memory: the host's own.
#include <cstdlib>
#include <cstring>

#include "device.h"

namespace stand_in {

size_t Capacity() { return size_t{8} << 30; }

void* Allocate(size_t bytes) {
    return std::memset(std::aligned_alloc(512, (bytes + 511) / 512 * 512), 0xFF, bytes);
}

void Release(void* memory, size_t) { std::free(memory); }

void CopyBytes(void* to, const void* from, size_t bytes, bool) { std::memcpy(to, from, bytes); }

}  // namespace stand_in
