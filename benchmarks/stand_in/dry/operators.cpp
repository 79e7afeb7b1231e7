// CANN's built-in operators, which only describe their operands to the log.
#include <algorithm>
#include <cstring>
#include <memory>
#include <vector>

#include "acl/acl.h"
#include "dry.h"

namespace dry {
namespace {

constexpr int kMostArguments = 128;

struct Operand {
    enum Kind { kTensor, kTensorList, kIntegers, kNumber, kOther } kind;
    aclDataType dtype;
    std::vector<int64_t> shape, strides;  // An array of integers uses `shape`.
    std::vector<const Operand*> members;
    double number;
};

// The operands of the call that this thread is about to make. The next call reuses their room, so a timing
// of the host pays for no allocation here.
struct Operands {
    std::vector<std::unique_ptr<Operand>> room;
    size_t count = 0, in_lists = 0;

    Operand* Add(Operand::Kind kind) {
        if (count == room.size()) room.push_back(std::make_unique<Operand>());
        room[count]->kind = kind;
        return room[count++].get();
    }

    bool Holds(const void* address) const {
        return std::any_of(room.begin(), room.begin() + count,
                           [&](auto& each) { return each.get() == address; });
    }
};

thread_local Operands operands;

std::string Json(int64_t number) { return std::to_string(number); }
std::string Json(const Operand* operand);

template <typename T>
std::string Json(const std::vector<T>& items) {
    std::string text;
    for (const T& item : items) text += (text.empty() ? "" : ",") + Json(item);
    return "[" + text + "]";
}

std::string Json(const Operand* operand) {
    switch (operand ? operand->kind : Operand::kOther) {
        case Operand::kTensor:
            return R"({"shape":)" + Json(operand->shape) + R"(,"strides":)" + Json(operand->strides) +
                   R"(,"dtype":)" + Json(operand->dtype) + "}";
        case Operand::kTensorList:
            return Json(operand->members);
        case Operand::kIntegers:
            return Json(operand->shape);
        case Operand::kNumber: {
            char text[64];
            std::snprintf(text, sizeof(text), R"({"number":"%.17g"})", operand->number);
            return text;
        }
        default:
            return "null";
    }
}

void LogCall(const char* name, const std::vector<const Operand*>& arguments) {
    Log(R"({"name":")" + std::string(name) + R"(","operands":)" + Json(arguments) + "}");
}

}  // namespace

// No header gives the signatures, so this walks the arguments until it has met every operand.
int Prepare(const char* name, const void* first, va_list rest) {
    all_ran_last = std::strcmp(name, "aclnnAll") == 0;
    if (logging) {
        std::vector<const Operand*> arguments;
        for (int i = 0; i < kMostArguments && arguments.size() < operands.count - operands.in_lists; ++i) {
            const void* word = i == 0 ? first : va_arg(rest, const void*);
            if (operands.Holds(word)) arguments.push_back(static_cast<const Operand*>(word));
        }
        LogCall(name, arguments);
    }
    operands.count = operands.in_lists = 0;
    return ACL_SUCCESS;
}

extern "C" {

Operand* aclCreateTensor(const int64_t* shape, uint64_t rank, aclDataType dtype, const int64_t* strides) {
    Operand* tensor = operands.Add(Operand::kTensor);
    tensor->dtype = dtype;
    tensor->shape.assign(shape, shape + rank);
    tensor->strides.assign(strides, strides + rank);
    return tensor;
}

Operand* aclCreateTensorList(const Operand* const* members, uint64_t count) {
    Operand* list = operands.Add(Operand::kTensorList);
    list->members.assign(members, members + count);
    operands.in_lists += count - std::count(members, members + count, nullptr);
    return list;
}

Operand* aclCreateIntArray(const int64_t* values, uint64_t count) {
    Operand* array = operands.Add(Operand::kIntegers);
    array->shape.assign(values, values + count);
    return array;
}

Operand* aclCreateScalar(const void* value, aclDataType dtype) {
    if (dtype != ACL_DOUBLE && dtype != ACL_INT64) return operands.Add(Operand::kOther);
    Operand* scalar = operands.Add(Operand::kNumber);
    scalar->number =
        dtype == ACL_DOUBLE ? *static_cast<const double*>(value) : *static_cast<const int64_t*>(value);
    return scalar;
}

Operand* aclCreateScalarList(const Operand* const* members, uint64_t count) {
    return aclCreateTensorList(members, count);
}
Operand* aclCreateBoolArray() { return operands.Add(Operand::kOther); }
Operand* aclCreateFloatArray() { return operands.Add(Operand::kOther); }

// A result whose size depends on data, as nonzero's does, keeps the largest size that it could have.
int aclGetViewShape(const Operand* tensor, int64_t** shape, uint64_t* rank) {
    *rank = tensor->shape.size();
    std::copy(tensor->shape.begin(), tensor->shape.end(), *shape = new int64_t[*rank]);
    return ACL_SUCCESS;
}

// An operator that has no aclnn form is compiled at run time. It is logged without its operands.
aclError aclopCompileAndExecute(const char* name) {
    if (logging) LogCall(name, {});
    return ACL_SUCCESS;
}

}  // extern "C"

}  // namespace dry
