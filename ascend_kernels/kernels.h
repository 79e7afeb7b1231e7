// The kernel entries. Include this in one translation unit for each architecture.
#pragma once

#include "assign/assign.h"
#include "assign_sub/assign_sub.h"
#include "cast/cast.h"
#include "masked_fill/masked_fill.h"
#include "roll/roll.h"
