#include "plan.h"

#include <algorithm>
#include <string>
#include <type_traits>
#include <unordered_map>

#include "common/steps.h"
#include "cpu/entries.h"

// Only for AK_ENTRIES. Entries are templates, so no device code is compiled here.
#define __NPU_ARCH__ 3510
#include "kernel_operator.h"
namespace unused_device_code {
namespace ak {
using namespace ::ak;
}
#include "kernels.h"
}  // namespace unused_device_code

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

template <typename T, size_t kCapacity>
size_t Pack(T (&target)[kCapacity], py::handle source, const char* field);

void Pack(CoreSplit& split, py::handle source, const char*) {
    AK_FIELD(split, granules_per_core);
    AK_FIELD(split, longer_cores);
    AK_FIELD(split, granule);
}

template <uint32_t kOperands>
void Pack(Member<kOperands>& member, py::handle source, const char*) {
    AK_FIELD(member, end);
    AK_FIELD(member, place);
}

template <uint32_t kOperands>
void Pack(Dim<kOperands>& dim, py::handle source, const char*) {
    AK_FIELD(dim, size);
    AK_FIELD(dim, shift);
    AK_FIELD(dim, tile);
    AK_FIELD(dim, position_stride);
    AK_FIELD(dim, strides);
}

uint8_t StepNumber(const py::object& name) {
    static const std::unordered_map<std::string_view, StepOp> ops = {
#define AK_ENTRY(name, ...) {#name, StepOp::k##name},
        AK_STEPS(AK_ENTRY)
#undef AK_ENTRY
    };
    const auto op = ops.find(name.cast<std::string_view>());
    if (op == ops.end()) Refuse("op", name);
    return static_cast<uint8_t>(op->second);
}

void Pack(RouteTiling::Step& step, py::handle source, const char*) {
    step.op = StepNumber(source.attr("name"));
    AK_FIELD(step, width);
}

void Pack(Step& step, py::handle source, const char*) {
    step.op = StepNumber(source.attr("op"));
    AK_FIELD(step, width);
    AK_FIELD(step, lanes);
    AK_FIELD(step, access);
    AK_FIELD(step, src);
    AK_FIELD(step, dst);
    AK_FIELD(step, count);
}

void Pack(Access& access, py::handle source, const char*) {
    AK_FIELD(access, operand);
    AK_FIELD(access, width);
    AK_FIELD(access, run_axes);
    AK_FIELD(access, burst_axis);
    AK_FIELD(access, loop_axes);
    AK_FIELD(access, buffers);
    AK_FIELD(access, bypass_l2);
    AK_FIELD(access, constant);
    AK_FIELD(access, rolled);
    AK_FIELD(access, held);
    AK_FIELD(access, table_width);
    AK_FIELD(access, result);
    AK_FIELD(access, table);
    AK_FIELD(access, reload_dims);
    AK_FIELD(access, buffer_bytes);
    AK_FIELD(access, pitch);
    AK_FIELD(access, loaded_count);
    AK_FIELD(access, period);
    AK_FIELD(access, period_bytes);
    AK_FIELD(access, fill_slot);
}

// Returns how many there are.
template <typename T, size_t kCapacity>
size_t Pack(T (&target)[kCapacity], py::handle source, const char* field) {
    size_t index = 0;
    for (const py::handle item : source) {
        if (index == kCapacity) Refuse(field, source);
        Pack(target[index++], item, field);
    }
    return index;
}

void Pack(DenseHeader& header, py::handle source) {
    AK_FIELD(header, split);
    AK_FIELD(header, count);
    AK_FIELD(header, row_length);
    AK_FIELD(header, shift);
    AK_FIELD(header, tile_count);
    AK_FIELD(header, temp_bytes);
    AK_FIELD(header, place);
    AK_FIELD(header, buffers);
    AK_FIELD(header, bypass_l2);
    AK_FIELD(header, mode);
}

void Pack(StridedHeader& header, py::handle source) {
    AK_FIELD(header, split);
    AK_FIELD(header, rows);
    AK_FIELD(header, flat_shift);
    AK_FIELD(header, flat_bytes);
    AK_FIELD(header, tile_count);
    AK_FIELD(header, scratch_bytes);
    AK_FIELD(header, temp_bytes);
    AK_FIELD(header, split_dim);
    AK_FIELD(header, axis_shifts);
    AK_FIELD(header, fills);
    AK_FIELD(header, mode);
    header.axis_count = Pack(header.axis_dims, source.attr("axis_dims"), "axis_dims");
}

bool IsWide(const Step& step) {
#define AK_IS(name) || static_cast<StepOp>(step.op) == StepOp::k##name
    return false AK_WIDE_STEPS(AK_IS);
#undef AK_IS
}

// Also notes where Bind is to put the members' addresses.
template <typename Members>
void PackMembers(PackedPlan& plan, Members& members, py::handle source, const int64_t* first_offsets,
                 uint32_t member_bytes) {
    plan.members = Pack(members, source.attr("members"), "members");
    if (plan.members == 0) Refuse("members", source.attr("members"));
    plan.first_offset = reinterpret_cast<const uint8_t*>(first_offsets) - plan.launch.tiling;
    plan.member_bytes = member_bytes;
}

template <typename OwnScalars>
void PackTiling(PackedPlan& plan, DenseTiling<OwnScalars>& tiling, py::handle source) {
    Pack(tiling.header, source);
    plan.members = 1;
}

void PackTiling(PackedPlan& plan, RouteTiling& tiling, py::handle source) {
    PackTiling<Scalars>(plan, tiling, source);
    tiling.step_count = Pack(tiling.route, source.attr("route"), "route");
    if (tiling.step_count == 0) Refuse("route", source.attr("route"));
}

template <typename Roles, uint32_t kMemberBytes>
void PackTiling(PackedPlan& plan, DenseListTiling<Roles, kMemberBytes>& tiling, py::handle source) {
    Pack(tiling.header, source);
    Member<Roles::kOperands> members[DenseListTiling<Roles, kMemberBytes>::kCapacity];
    PackMembers(plan, members, source, tiling.offsets[0], sizeof(tiling.offsets[0]));
    for (uint32_t i = 0; i < plan.members; ++i) {
        tiling.ends[i] = members[i].end;
        if (tiling.kHasPlaces) tiling.places[i] = members[i].place;
    }
    tiling.header.member_count = plan.members;
}

template <typename Roles, bool kWide, uint32_t... kCapacities>
void PackTiling(PackedPlan& plan, BasicStridedTiling<Roles, kWide, kCapacities...>& tiling,
                py::handle source) {
    Pack(tiling.header, source);
    AK_FIELD(tiling, accesses);
    tiling.header.step_count = Pack(tiling.steps, source.attr("steps"), "steps");
    tiling.header.rank = Pack(tiling.dims, source.attr("dims"), "dims");
    PackMembers(plan, tiling.members, source, tiling.members[0].offsets, sizeof(tiling.members[0]));
    if (tiling.header.rank == 0) Refuse("dims", source.attr("dims"));
    if (!kWide && std::any_of(std::begin(tiling.steps), std::end(tiling.steps), IsWide)) {
        Refuse("steps", source.attr("steps"));
    }
}

template <typename Tiling>
void PackAs(PackedPlan& plan, py::handle source) {
    static_assert(sizeof(Tiling) <= kMaxTilingBytes && sizeof(Tiling::scalars) <= sizeof(ScalarBytes));
    plan.scalar_bytes = sizeof(Tiling::scalars);
    PackTiling(plan, *reinterpret_cast<Tiling*>(plan.launch.tiling), source);
}

template <typename OwnScalars>
py::tuple CapacityOf(const DenseTiling<OwnScalars>&) {
    return py::make_tuple(1, 0, 0);
}

py::tuple CapacityOf(const RouteTiling& tiling) { return py::make_tuple(1, 0, std::size(tiling.route)); }

template <typename Roles, uint32_t kMemberBytes>
py::tuple CapacityOf(const DenseListTiling<Roles, kMemberBytes>& tiling) {
    return py::make_tuple(std::size(tiling.ends), 0, 0);
}

template <typename Roles, bool kWide, uint32_t... kCapacities>
py::tuple CapacityOf(const BasicStridedTiling<Roles, kWide, kCapacities...>& tiling) {
    return py::make_tuple(std::size(tiling.members), std::size(tiling.dims), std::size(tiling.steps));
}

template <typename Tiling>
py::tuple Capacity() {
    return CapacityOf(Tiling());
}

uint32_t EntryNumber(const std::string& name) {
    static const auto numbers = [] {
        std::unordered_map<std::string, uint32_t> found;
        for (const cpu::Entry& entry : cpu::Entries()) found.emplace(entry.name, found.size());
        return found;
    }();
    const auto number = numbers.find(name);
    if (number == numbers.end()) throw py::value_error("there is no entry '" + name + "'");
    return number->second;
}

}  // namespace

PackedPlan PackPlan(py::handle source) {
    PackedPlan plan = {};
    Launch& launch = plan.launch;
    launch.entry = EntryNumber(source.attr("entry").cast<std::string>());
    const cpu::Entry& entry = cpu::Entries()[launch.entry];
    const auto key = source.attr("key").cast<uint32_t>();
    if (std::find(entry.keys.begin(), entry.keys.end(), key) == entry.keys.end()) {
        throw py::value_error(std::string(entry.name) + " has no tiling key " + std::to_string(key));
    }
    launch.kernel = entry.kernel;
    launch.tiling_bytes = entry.tiling_bytes;
    AK_FIELD(launch, block_dim);
    AK_FIELD(launch, written_bytes);
    AK_FIELD(launch, gapless);
    if (launch.block_dim < 1 || launch.block_dim > 65535) Refuse("block_dim", source.attr("block_dim"));
    plan.operands = static_cast<uint32_t>(py::len(source.attr("kernel").attr("operands")));
    plan.device_scalars = entry.pointers - plan.operands;

#define AK_PACKER(entry, ...) PackAs<unused_device_code::entry::Tiling>,
    static constexpr void (*packers[])(PackedPlan&, py::handle) = {AK_ENTRIES(AK_PACKER)};
    packers[launch.entry](plan, source.attr("tiling"));
    return plan;
}

void ExportLayout(py::module_& module) {
    py::dict capacities;
#define AK_CAPACITY(entry, ...) {#entry, Capacity<unused_device_code::entry::Tiling>},
    static constexpr std::pair<const char*, py::tuple (*)()> entries[] = {AK_ENTRIES(AK_CAPACITY)};
    for (const auto& [name, capacity] : entries) capacities[name] = capacity();
    module.attr("CAPACITIES") = capacities;

    module.attr("MAX_AXES") = kMaxAxes;
    module.attr("NO_AXIS") = kNoAxis;
    module.attr("QUEUE_LOCATION") = kQueueLocation;
}

}  // namespace ak
