// The stand-in's model of a device. It is as lazy as ACL allows: a stream runs work only when waited on,
// and new memory is all ones (NaN), so that a missing wait gives a wrong answer.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <stdexcept>
#include <vector>

namespace stand_in {

using Work = std::function<void()>;
using Graph = std::vector<Work>;

struct Stream {
    int device;
    std::deque<Work> pending = {};
    uint64_t finished = 0;
    Graph* capture = nullptr;
    int core_limit = 0;  // None.

    uint64_t End() const { return finished + pending.size(); }

    void Submit(Work work) { capture ? capture->push_back(work) : pending.push_back(work); }

    void RunUntil(uint64_t position) {
        while (finished < position) {
            const Work work = std::move(pending.front());
            pending.pop_front();
            ++finished;
            work();
        }
    }
};

struct Allocation {
    size_t bytes;
    int device;
};

struct Machine {
    std::recursive_mutex mutex;
    std::vector<Stream*> streams;
    std::map<uint8_t*, Allocation> memory;
};

// Device memory, which memory.cpp holds for real and dry/device.cpp only pretends to.
size_t Capacity();
void* Allocate(size_t bytes);
void Release(void* memory, size_t bytes);
void CopyBytes(void* to, const void* from, size_t bytes, bool to_host);

Machine& TheMachine();
int CurrentDevice();

// Runs an ACL call under the machine's lock. An exception becomes an error code and a message.
int Call(const std::function<void()>& body);

}  // namespace stand_in
