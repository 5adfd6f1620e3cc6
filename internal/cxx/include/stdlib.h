#pragma once
#include <stddef.h>
#include <stdint.h>
typedef unsigned short ushort;
typedef unsigned uint;
typedef unsigned long ulong;
typedef long ssize_t;
namespace std {
using ::abs;
using ::free;
using ::malloc;
}
