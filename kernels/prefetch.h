// Asks the processor for memory that will soon be used, where the compiler has a way to.
#pragma once

namespace pyr {

inline void prefetch([[maybe_unused]] const void* at) {
#ifndef _MSC_VER
    __builtin_prefetch(at);
#endif
}

}  // namespace pyr
