// libpq brings twenty libraries with it, which would take a third of the start of every nimbus command. So it
// is loaded when it is first needed.
#pragma once

#include <libpq-fe.h>

#include "common/base/result.h"

// clang-format off
#define NIMBUS_LIBPQ_FUNCTIONS(X) \
  X(PQclear) X(PQconnectdbParams) X(PQconninfoFree) X(PQconninfoParse) \
  X(PQconsumeInput) X(PQerrorMessage) X(PQfinish) X(PQflush) \
  X(PQftype) X(PQgetResult) X(PQgetisnull) X(PQgetlength) \
  X(PQgetvalue) X(PQisBusy) X(PQnfields) X(PQntuples) \
  X(PQresultErrorField) X(PQresultErrorMessage) X(PQresultStatus) X(PQsendPrepare) \
  X(PQsendQuery) X(PQsendQueryPrepared) X(PQsetNoticeProcessor) X(PQsetnonblocking) \
  X(PQsocket) X(PQstatus)
// clang-format on

namespace nimbus::sql {

struct Libpq {
#define NIMBUS_DECLARE(name) decltype(&::name) name = nullptr;
  NIMBUS_LIBPQ_FUNCTIONS(NIMBUS_DECLARE)
#undef NIMBUS_DECLARE
};

Result<> LoadLibpq();
// Once that has succeeded.
const Libpq& libpq();

}  // namespace nimbus::sql
