#pragma once
#ifndef offsetof
#define offsetof(type, member) ((size_t)&((type*)0)->member)
#endif
namespace std {
using ::size_t;
using ::ptrdiff_t;
typedef decltype(nullptr) nullptr_t;
}
