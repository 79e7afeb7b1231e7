// How an entry's pointers are spelled, for whatever defines, launches or calls it.
#pragma once

// F(0), F(1), ... for each of up to kMaxPointers pointers.
#define AK_POINTERS_1(F) F(0)
#define AK_POINTERS_2(F) AK_POINTERS_1(F), F(1)
#define AK_POINTERS_3(F) AK_POINTERS_2(F), F(2)
#define AK_POINTERS_4(F) AK_POINTERS_3(F), F(3)
#define AK_POINTERS_5(F) AK_POINTERS_4(F), F(4)
#define AK_POINTERS_6(F) AK_POINTERS_5(F), F(5)
#define AK_POINTERS_7(F) AK_POINTERS_6(F), F(6)
#define AK_POINTERS_8(F) AK_POINTERS_7(F), F(7)
