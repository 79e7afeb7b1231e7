#include "cpu/fusion.h"

#include "ascendc/half.h"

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

// Reads the source of the instruction that gives this input, in place of its result.
void Skip(Inputs& inputs, int index, Type type) {
    inputs.expressions[index] = inputs.expressions[index]->sources[0];
    inputs.element_bits[index] = 8 * Width(type);
}

void SkipWideningOfBf16(Inputs& inputs, int index, Operation& operation) {
    const Instruction* cast = Match(inputs.expressions[index], Op::kCast, Type::kBf16);
    if (cast == nullptr || cast->dst_type != Type::kFloat) return;
    operation.instruction.src_type = Type::kBf16;
    Skip(inputs, index, Type::kBf16);
}

// a - b * factor
void FuseSubtraction(Inputs& inputs, Operation& operation) {
    const Instruction* scaling = Match(inputs.expressions[1], Op::kMuls, Type::kFloat);
    if (scaling == nullptr) return;
    operation.loop = SubtractScaled;
    operation.instruction.scalar = scaling->scalar;
    Skip(inputs, 1, Type::kFloat);
    SkipWideningOfBf16(inputs, 1, operation);
}

// a * x + b * y, or a * x + (b * y)^2
void FuseAxpy(Inputs& inputs, Operation& operation) {
    const Expression* addend = inputs.expressions[1];
    const bool is_square = Match(addend, Op::kMul, Type::kFloat) && addend->sources[0] == addend->sources[1];
    if (is_square) addend = addend->sources[0];
    const Instruction* scaling = Match(addend, Op::kMuls, Type::kFloat);
    if (scaling == nullptr) return;
    operation.loop = is_square ? AddScaledSquare : AddScaled;
    operation.instruction.earlier_scalar = scaling->scalar;
    inputs.expressions[1] = addend->sources[0];
    SkipWideningOfBf16(inputs, 0, operation);
}

// a / (sqrt(b) + addend)
void FuseDivision(Inputs& inputs, Operation& operation) {
    const Expression* divisor = inputs.expressions[1];
    const Instruction* addition = Match(divisor, Op::kAdds, Type::kFloat);
    if (addition == nullptr || !Match(divisor->sources[0], Op::kSqrt, Type::kFloat)) return;
    operation.loop = DivideByRoot;
    operation.instruction.earlier_scalar = addition->scalar;
    inputs.expressions[1] = divisor->sources[0]->sources[0];
}

// ((y * y >> 15) + second_key) * y, where y = a + first_key + b. That is AdamW's hash.
void FuseHash(Inputs& inputs, Operation& operation) {
    const Expression *keyed = inputs.expressions[0], *y = inputs.expressions[1];
    const Instruction* second_key = Match(keyed, Op::kAdds, Type::kI32);
    if (second_key == nullptr || !Match(y, Op::kAdd, Type::kI32)) return;
    const Instruction* first_key = Match(y->sources[0], Op::kAdds, Type::kI32);
    const Instruction* shift = Match(keyed->sources[0], Op::kShiftRight, Type::kU32);
    if (first_key == nullptr || shift == nullptr || shift->scalar != 15) return;
    const Expression* square = keyed->sources[0]->sources[0];
    if (!Match(square, Op::kMul, Type::kI32) || square->sources[0] != y || square->sources[1] != y) return;
    operation.loop = HashOfSum;
    operation.instruction.scalar = second_key->scalar;
    operation.instruction.earlier_scalar = first_key->scalar;
    inputs.expressions = {y->sources[0]->sources[0], y->sources[1]};
}

// (min(a, limit) + b) >> 16, which is how a float is rounded stochastically.
void FuseHighHalves(Inputs& inputs, Operation& operation) {
    const Expression* sum = inputs.expressions[0];
    if (!Match(sum, Op::kAdd, Type::kI32)) return;
    const Instruction* minimum = Match(sum->sources[0], Op::kMins, Type::kI32);
    if (minimum == nullptr) return;
    operation.loop = HighHalvesOfSum;
    operation.instruction.earlier_scalar = minimum->scalar;
    inputs.expressions = {sum->sources[0]->sources[0], sum->sources[1]};
}

// flag != 0 ? a : b, or the reverse
void FuseSelection(Inputs& inputs, Operation& operation) {
    const Instruction* test = Match(inputs.expressions[2], Op::kCompares, Type::kU8);
    if (test == nullptr) test = Match(inputs.expressions[2], Op::kCompares, Type::kU16);
    if (test == nullptr || test->scalar != 0) return;
    const auto comparison = static_cast<Comparison>(test->mode);
    const bool tests_nonzero = comparison == Comparison::kNotEqual || comparison == Comparison::kGreater;
    if (comparison != Comparison::kEqual && !tests_nonzero) return;
    operation.loop = SelectByFlags;
    operation.instruction.mode = test->mode;
    operation.instruction.src_type = test->src_type;
    Skip(inputs, 2, test->src_type);
}

}  // namespace

Inputs Fuse(const Expression& expression, Operation& operation) {
    Inputs inputs = {expression.sources,
                     {operation.SourceBits(0), operation.SourceBits(1), operation.SourceBits(2)}};
    if (Match(&expression, Op::kSub, Type::kFloat)) {
        FuseSubtraction(inputs, operation);
    } else if (Match(&expression, Op::kAxpy, Type::kFloat)) {
        FuseAxpy(inputs, operation);
    } else if (Match(&expression, Op::kDiv, Type::kFloat)) {
        FuseDivision(inputs, operation);
    } else if (Match(&expression, Op::kMul, Type::kI32)) {
        FuseHash(inputs, operation);
    } else if (operation.loop == KeepHighHalves) {
        FuseHighHalves(inputs, operation);
    } else if (operation.loop == Select) {
        FuseSelection(inputs, operation);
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
    return AsFloat(in.scalar);
}

}  // namespace ak::cpu
