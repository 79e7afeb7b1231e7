// A shared library that stays loaded for the life of the process.
#pragma once

#include <dlfcn.h>

#include <stdexcept>

namespace ak::npu {

class SharedLibrary {
public:
    explicit SharedLibrary(const char* name) : handle_(Check(dlopen(name, RTLD_NOW))) {}

    template <typename Function>
    Function* Find(const char* symbol) const {
        return reinterpret_cast<Function*>(Check(dlsym(handle_, symbol)));
    }

    // Null if the library lacks it.
    template <typename Function>
    Function* FindOptional(const char* symbol) const {
        return reinterpret_cast<Function*>(dlsym(handle_, symbol));
    }

private:
    static void* Check(void* result) {
        if (result == nullptr) throw std::runtime_error(dlerror());
        return result;
    }

    void* handle_;
};

}  // namespace ak::npu
