#include "plan.h"

#include <algorithm>
#include <cstring>
#include <limits>
#include <string>
#include <string_view>
#include <type_traits>
#include <unordered_map>

#include "common/steps.h"

namespace py = pybind11;

namespace ak {
namespace {

#define AK_FIELD(target, field)                                            \
    do {                                                                   \
        static const py::handle name = PyUnicode_InternFromString(#field); \
        Pack(target.field, py::getattr(source, name), #field);             \
    } while (false)

[[noreturn]] void Refuse(const char* field, py::handle value) {
    throw py::value_error("tiling field '" + std::string(field) + "' cannot hold " +
                          std::string(py::repr(value)));
}

template <typename T, typename = std::enable_if_t<std::is_integral_v<T>>>
void Pack(T& target, py::handle source, const char* field) {
    int overflow = 0;
    const long long value = PyLong_AsLongLongAndOverflow(source.ptr(), &overflow);
    if (value == -1 && PyErr_Occurred()) throw py::error_already_set();
    target = static_cast<T>(value);
    if (overflow != 0 || static_cast<long long>(target) != value) Refuse(field, source);
}

void Pack(Route& route, py::handle source, const char*) {
    AK_FIELD(route, first);
    AK_FIELD(route, count);
}

void Pack(Axis& axis, py::handle source, const char*) {
    AK_FIELD(axis, dim);
    AK_FIELD(axis, pitch);
    AK_FIELD(axis, shift);
}

void Pack(Step& step, py::handle source, const char*) {
    static const std::unordered_map<std::string_view, StepOp> ops = {
#define AK_ENTRY(name, ...) {#name, StepOp::k##name},
        AK_STEPS(AK_ENTRY)
#undef AK_ENTRY
    };
    const py::object name = source.attr("op");
    const auto op = ops.find(name.cast<std::string_view>());
    if (op == ops.end()) Refuse("op", name);
    step.op = static_cast<uint8_t>(op->second);
    AK_FIELD(step, lanes);
    AK_FIELD(step, width);
    AK_FIELD(step, dst);
}

void Pack(Access& access, py::handle source, const char*);

template <typename T, size_t kCapacity>
void Pack(T (&target)[kCapacity], py::handle source, const char* field) {
    size_t index = 0;
    for (const py::handle item : source) {
        if (index == kCapacity) Refuse(field, source);
        Pack(target[index++], item, field);
    }
}

void Pack(Access& access, py::handle source, const char*) {
    AK_FIELD(access, width);
    AK_FIELD(access, run_axes);
    AK_FIELD(access, burst_axis);
    AK_FIELD(access, loop_axes);
    AK_FIELD(access, buffers);
    AK_FIELD(access, bypass_l2);
    AK_FIELD(access, constant);
    AK_FIELD(access, rolled);
    AK_FIELD(access, route);
    AK_FIELD(access, reload_dims);
    AK_FIELD(access, buffer_bytes);
    AK_FIELD(access, pitch);
    AK_FIELD(access, loaded_count);
    AK_FIELD(access, period);
    AK_FIELD(access, period_bytes);
    AK_FIELD(access, table);
    AK_FIELD(access, fill_slot);
}

void Pack(Tiling& tiling, py::handle source) {
    AK_FIELD(tiling, key);
    AK_FIELD(tiling, rank);
    AK_FIELD(tiling, step_dim);
    AK_FIELD(tiling, granule);
    AK_FIELD(tiling, segments);
    AK_FIELD(tiling, axis_count);
    AK_FIELD(tiling, tile_count);
    AK_FIELD(tiling, scratch_bytes);
    AK_FIELD(tiling, temp_bytes);
    AK_FIELD(tiling, result);
    AK_FIELD(tiling, fills);
    AK_FIELD(tiling, finish);
    AK_FIELD(tiling, rows);
    AK_FIELD(tiling, granules);
    AK_FIELD(tiling, flat_shift);
    AK_FIELD(tiling, flat_bytes);
    AK_FIELD(tiling, axes);
    AK_FIELD(tiling, access);
    AK_FIELD(tiling, steps);
    AK_FIELD(tiling, table);
}

}  // namespace

const std::vector<KernelInfo>& Kernels() {
    static const std::vector<KernelInfo> kernels = {
#define AK_INFO(name, operands, ...) {#name, Kernel::name, operands, {__VA_ARGS__}},
        AK_KERNELS(AK_INFO)
#undef AK_INFO
    };
    return kernels;
}

PackedPlan::PackedPlan(py::handle source) {
    const auto name = source.attr("kernel").cast<std::string>();
    const auto info =
        std::find_if(Kernels().begin(), Kernels().end(), [&](auto& k) { return k.name == name; });
    if (info == Kernels().end()) throw py::value_error("there is no kernel '" + name + "'");
    launch.kernel = info->kernel;
    AK_FIELD(launch, cores);
    AK_FIELD(launch, destination);
    AK_FIELD(launch, written_bytes);
    AK_FIELD(launch, dense);
    Pack(launch.tiling, source);

    const Tiling& tiling = launch.tiling;
    if (std::find(info->keys.begin(), info->keys.end(), tiling.key) == info->keys.end()) {
        throw py::value_error(name + " has no tiling key " + std::to_string(tiling.key));
    }
    if (launch.cores < 1 || launch.cores > 65535) Refuse("cores", source.attr("cores"));
    if (tiling.rank < 1 || tiling.rank > kMaxRank) Refuse("rank", source.attr("rank"));
    if (tiling.segments < 1 || tiling.segments > (kTableWords - tiling.rank * kDimWords) / kSegmentWords) {
        Refuse("segments", source.attr("segments"));
    }
}

Launch PackedPlan::With(std::string_view scalars) const {
    Launch filled = launch;
    Tiling& tiling = filled.tiling;
    if (scalars.size() != sizeof(tiling.constant) + sizeof(tiling.alpha)) {
        throw py::value_error("the scalars must be a constant and alpha");
    }
    std::memcpy(tiling.constant, scalars.data(), sizeof(tiling.constant));
    std::memcpy(tiling.alpha, scalars.data() + sizeof(tiling.constant), sizeof(tiling.alpha));
    return filled;
}

}  // namespace ak
