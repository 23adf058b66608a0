# What the library itself links. The tool, tests and benchmarks find their own dependencies.

find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(absl REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(PCRE2 REQUIRED IMPORTED_TARGET libpcre2-8>=10.40)
pkg_check_modules(XXHASH REQUIRED libxxhash>=0.8)  # Its header alone is used.
