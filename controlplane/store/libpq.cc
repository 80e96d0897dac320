#include "controlplane/store/libpq.h"

#include <dlfcn.h>

namespace nimbus::sql {
namespace {

Result<Libpq> FindLibpqFunctions() {
  void* const library = dlopen("libpq.so.5", RTLD_NOW);
  if (library == nullptr)
    return Fail(Error::kUnavailable, "cannot use Postgres: {}; install libpq5", dlerror());
  Libpq functions;
#define NIMBUS_FIND(name)                                                      \
  functions.name = reinterpret_cast<decltype(&::name)>(dlsym(library, #name)); \
  if (functions.name == nullptr) return Fail(Error::kUnavailable, "cannot use Postgres: {}", dlerror());
  NIMBUS_LIBPQ_FUNCTIONS(NIMBUS_FIND)
#undef NIMBUS_FIND
  return functions;
}

const Result<Libpq>& LoadedLibpq() {
  static const Result<Libpq> loaded = FindLibpqFunctions();
  return loaded;
}

}  // namespace

Result<> LoadLibpq() {
  TRY(LoadedLibpq());
  return {};
}

const Libpq& libpq() { return LoadedLibpq().value(); }

}  // namespace nimbus::sql
