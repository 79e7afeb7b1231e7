// Declarations that the dry runtime's files share.
#pragma once

#include <atomic>
#include <cstdarg>
#include <string>

namespace dry {

// Whether a log is open, and how a line of JSON is added to it.
extern std::atomic<bool> logging;
void Log(const std::string& line);

// Whether the last operator to run was `all`.
extern std::atomic<bool> all_ran_last;

// The first of an aclnn operator's two functions, which is the one that is given the operands.
int Prepare(const char* name, const void* first, va_list rest);

}  // namespace dry

#define DRY_OPERATOR(name)                                          \
    extern "C" int name##GetWorkspaceSize(const void* first, ...) { \
        va_list rest;                                               \
        va_start(rest, first);                                      \
        const int status = dry::Prepare(#name, first, rest);        \
        va_end(rest);                                               \
        return status;                                              \
    }                                                               \
    extern "C" int name() { return 0; }
