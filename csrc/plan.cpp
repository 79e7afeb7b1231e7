#include "plan.h"

#include <algorithm>
#include <cstring>
#include <limits>
#include <string>
#include <string_view>
#include <type_traits>
#include <unordered_map>

#include "common/steps.h"
#include "cpu/entries.h"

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
    AK_FIELD(tiling, rank);
    AK_FIELD(tiling, step_dim);
    AK_FIELD(tiling, granule);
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

PackedPlan PackPlan(py::handle source) {
    const auto name = source.attr("entry").cast<std::string>();
    const auto& entries = cpu::Entries();
    const auto entry = std::find_if(entries.begin(), entries.end(), [&](auto& e) { return e.name == name; });
    if (entry == entries.end()) throw py::value_error("there is no entry '" + name + "'");
    const auto key = source.attr("key").cast<uint32_t>();
    if (std::find(entry->keys.begin(), entry->keys.end(), key) == entry->keys.end()) {
        throw py::value_error(name + " has no tiling key " + std::to_string(key));
    }

    PackedPlan plan = {};
    Launch& launch = plan.launch;
    launch.entry = static_cast<uint32_t>(entry - entries.begin());
    launch.kernel = entry->kernel;
    launch.tiling_bytes = entry->tiling_bytes;
    AK_FIELD(launch, block_dim);
    AK_FIELD(launch, written_bytes);
    AK_FIELD(launch, gapless);
    AK_FIELD(plan, members);
    plan.operands = static_cast<uint32_t>(py::len(source.attr("kernel").attr("operands")));
    plan.device_scalars = entry->pointers - plan.operands;
    if (launch.block_dim < 1 || launch.block_dim > 65535) Refuse("block_dim", source.attr("block_dim"));

    Tiling& tiling = *reinterpret_cast<Tiling*>(launch.tiling);
    Pack(tiling, source.attr("tiling"));
    tiling.key = key;
    if (tiling.rank < 1 || tiling.rank > kMaxRank) Refuse("rank", py::int_(tiling.rank));
    if (plan.members < 1 || plan.members > (kTableWords - tiling.rank * kDimWords) / kSegmentWords) {
        Refuse("members", source.attr("members"));
    }
    plan.first_offset = offsetof(Tiling, table) + 8 * (tiling.rank * kDimWords + kSegmentOffsets);
    plan.member_bytes = 8 * kSegmentWords;
    return plan;
}

Scalars ScalarsFrom(std::string_view bytes) {
    Scalars scalars = {};
    if (bytes.size() > sizeof(scalars)) throw py::value_error("the scalars are a constant, alpha and a seed");
    std::memcpy(&scalars, bytes.data(), bytes.size());
    return scalars;
}

}  // namespace ak
