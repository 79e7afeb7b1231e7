#include "cpu/fusion.h"

#include "cpu/half.h"

namespace ak::cpu {
namespace {

// The instruction that gives an expression, if it is this one on this type and has no loop of its own.
const Instruction* Match(const Expression* expression, Op op, Type src_type) {
    if (expression->kind != Expression::Kind::kComputed || expression->operation.loop != nullptr)
        return nullptr;
    const Instruction& instruction = expression->operation.instruction;
    return instruction.op == op && instruction.src_type == src_type ? &instruction : nullptr;
}

bool SubtractsFloats(const Operation& operation) {
    const Instruction& in = operation.instruction;
    return operation.loop == nullptr && in.op == Op::kSub && in.src_type == Type::kFloat;
}

}  // namespace

Inputs Fuse(const Expression& expression, Operation& operation) {
    Inputs inputs = {expression.sources,
                     {operation.SourceBits(0), operation.SourceBits(1), operation.SourceBits(2)}};
    const auto skip = [&](int index, Type type) {
        inputs.expressions[index] = inputs.expressions[index]->sources[0];
        inputs.element_bits[index] = 8 * Width(type);
    };
    if (Match(&expression, Op::kSub, Type::kFloat)) {
        const Instruction* scaling = Match(inputs.expressions[1], Op::kMuls, Type::kFloat);
        if (scaling == nullptr) return inputs;
        operation.loop = SubtractScaled;
        operation.instruction.scalar = scaling->scalar;
        skip(1, Type::kFloat);
        const Instruction* cast = Match(inputs.expressions[1], Op::kCast, Type::kBf16);
        if (cast == nullptr || cast->dst_type != Type::kFloat) return inputs;
        operation.instruction.src_type = Type::kBf16;
        skip(1, Type::kBf16);
    } else if (operation.loop == Select) {
        const Instruction* test = Match(inputs.expressions[2], Op::kCompares, Type::kU8);
        if (test == nullptr) test = Match(inputs.expressions[2], Op::kCompares, Type::kU16);
        if (test == nullptr || test->scalar != 0) return inputs;
        const auto comparison = static_cast<Comparison>(test->mode);
        const bool tests_nonzero = comparison == Comparison::kNotEqual || comparison == Comparison::kGreater;
        if (comparison != Comparison::kEqual && !tests_nonzero) return inputs;
        operation.loop = SelectByFlags;
        operation.instruction.mode = test->mode;
        operation.instruction.src_type = test->src_type;
        skip(2, test->src_type);
    }
    return inputs;
}

Loop LoopForOneValue(const Operation& operation, int source, uint32_t width) {
    const Instruction& in = operation.instruction;
    if (width != Width(in.src_type)) return nullptr;
    if (source == 2 && operation.loop == SelectByFlags) return SelectByOneFlag;
    return source == 1 && SubtractsFloats(operation) ? SubtractOneValue : nullptr;
}

std::optional<float> FactorOfFloatSubtraction(const Operation& operation) {
    if (SubtractsFloats(operation)) return 1.0f;
    const Instruction& in = operation.instruction;
    if (operation.loop != SubtractScaled || in.src_type != Type::kFloat) return std::nullopt;
    return BitCast<float>(static_cast<uint32_t>(in.scalar));
}

}  // namespace ak::cpu
