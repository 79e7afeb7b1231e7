// Every entry of every kernel. Include this in one translation unit for each architecture.
#pragma once

#include "adamw/adamw.h"
#include "adamw_8bit/adamw_8bit.h"
#include "assign/assign.h"
#include "assign_lerp/assign_lerp.h"
#include "assign_mul/assign_mul.h"
#include "assign_sub/assign_sub.h"
#include "block_casts/dequantize_4bit.h"
#include "block_casts/dequantize_blockwise.h"
#include "block_casts/quantize_4bit.h"
#include "block_casts/quantize_blockwise.h"
#include "cast/cast.h"
#include "common/entry.h"
#include "control_probe.h"
#include "masked_fill/masked_fill.h"
#include "roll/roll.h"

// This one list feeds the binding and all three back ends. entry.h explains its lines.
#define AK_ENTRIES(X)                  \
    AK_ADAMW_ENTRIES(X)                \
    AK_ADAMW_8BIT_ENTRIES(X)           \
    AK_ASSIGN_ENTRIES(X)               \
    AK_ASSIGN_LERP_ENTRIES(X)          \
    AK_ASSIGN_MUL_ENTRIES(X)           \
    AK_ASSIGN_SUB_ENTRIES(X)           \
    AK_CAST_ENTRIES(X)                 \
    AK_CONTROL_PROBE_ENTRIES(X)        \
    AK_DEQUANTIZE_4BIT_ENTRIES(X)      \
    AK_DEQUANTIZE_BLOCKWISE_ENTRIES(X) \
    AK_MASKED_FILL_ENTRIES(X)          \
    AK_QUANTIZE_4BIT_ENTRIES(X)        \
    AK_QUANTIZE_BLOCKWISE_ENTRIES(X)   \
    AK_ROLL_ENTRIES(X)

AK_ENTRIES(AK_DECLARE_ENTRY)
