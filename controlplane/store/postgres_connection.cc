#include "controlplane/store/postgres_connection.h"

#include <poll.h>
#include <utf8.h>

#include <algorithm>

#include "common/base/text.h"
#include "controlplane/store/libpq.h"

namespace nimbus::sql {
namespace {

// Just over the server's own statement_timeout, whose error costs no connection.
constexpr Duration kQueryLimit = std::chrono::seconds(5);
constexpr Duration kScriptLimit = std::chrono::minutes(10);

// A frozen replica gives up its row locks. Every statement has an index, which a plan made while the table
// was still empty would otherwise ignore for as long as it is cached.
constexpr char kSettings[] =
    "SELECT set_config('statement_timeout', '4s', false), set_config('jit', 'off', false),"
    " set_config('idle_in_transaction_session_timeout', '5s', false),"
    " set_config('default_transaction_isolation', 'read committed', false),"
    " set_config('enable_seqscan', 'off', false), set_config('enable_bitmapscan', 'off', false)";

constexpr std::string_view kUniqueViolation = "23505";
constexpr std::string_view kReadOnlyTransaction = "25006";

enum Type : Oid { kUnknown = 0, kBytea = 17, kBigint = 20, kInteger = 23, kText = 25 };

Failure Unavailable(std::string_view why) {
  return Fail(Error::kUnavailable, "cannot use the database: {}", Cut(Trim(why), '\n').first);
}

// A URL or a workload's last words may hold any bytes, and must not make a statement fail.
std::string AsText(std::string_view bytes) {
  // Without a last byte that ends every sequence, the library throws at one that is cut short.
  std::string text = utf8::replace_invalid(std::string(bytes) + " ", '?');
  text.pop_back();
  std::ranges::replace(text, '\0', '?');
  return text;
}

// Parameters in Postgres's binary form.
struct Encoded {
  explicit Encoded(const Parameters& parameters) : bytes(parameters.size()), formats(parameters.size(), 1) {
    for (size_t i = 0; i < parameters.size(); ++i) {
      Type type = kUnknown;
      if (const auto* number = std::get_if<int64_t>(&parameters[i])) {
        type = kBigint;
        for (int shift = 56; shift >= 0; shift -= 8) bytes[i] += static_cast<char>(*number >> shift);
      } else if (const auto* text = std::get_if<std::string_view>(&parameters[i])) {
        type = kText;
        bytes[i] = AsText(*text);
      } else if (const auto* blob = std::get_if<Blob>(&parameters[i])) {
        type = kBytea;
        bytes[i] = blob->bytes;
      }
      types.push_back(type);
      values.push_back(type == kUnknown ? nullptr : bytes[i].data());
      lengths.push_back(static_cast<int>(bytes[i].size()));
    }
  }

  std::vector<std::string> bytes;
  std::vector<int> formats;
  std::vector<Oid> types;
  std::vector<const char*> values;
  std::vector<int> lengths;
};

Cell ReadCell(const PGresult* result, int row, int column) {
  if (libpq().PQgetisnull(result, row, column)) return {};
  const std::string_view bytes(libpq().PQgetvalue(result, row, column),
                               libpq().PQgetlength(result, row, column));
  const Oid type = libpq().PQftype(result, column);
  if (type != kBigint && type != kInteger) return {false, 0, std::string(bytes)};
  uint64_t number = (bytes[0] & 0x80) != 0 ? UINT64_MAX : 0;
  for (const char byte : bytes) number = number << 8 | static_cast<unsigned char>(byte);
  return {false, static_cast<int64_t>(number)};
}

// libpq would quote a URL that it cannot read, and would take part of an unescaped password for the host.
Result<> CheckUrl(const std::string& url) {
  PQconninfoOption* const options = libpq().PQconninfoParse(url.c_str(), nullptr);
  bool fits = options != nullptr;
  libpq().PQconninfoFree(options);
  if (const size_t scheme = url.find("://"); scheme != std::string::npos) {
    const std::string_view rest = std::string_view(url).substr(scheme + 3);
    const size_t at = rest.rfind('@');
    fits = fits && (at == std::string_view::npos || rest.find_first_of("@/") == at);
  }
  if (fits) return {};
  return Fail(Error::kInvalid,
              "cannot read the database's URL: write postgres://USER:PASSWORD@HOST:PORT/NAME, with any @, / "
              "or % in its parts as %40, %2F or %25");
}

}  // namespace

Result<std::unique_ptr<PostgresConnection>> PostgresConnection::Open(const Secret& url) {
  TRY(LoadLibpq());
  const std::string text(url.Reveal());
  TRY(CheckUrl(text));
  // The URL may replace what stands before it.
  const char* const names[] = {"connect_timeout", "application_name", "target_session_attrs",
                               "dbname",          "client_encoding",  nullptr};
  const char* const values[] = {"3", "nimbus", "read-write", text.c_str(), "UTF8", nullptr};
  std::unique_ptr<PostgresConnection> opened(
      new PostgresConnection(libpq().PQconnectdbParams(names, values, 1)));
  if (opened->broken()) return Unavailable(libpq().PQerrorMessage(opened->connection_));
  libpq().PQsetnonblocking(opened->connection_, 1);
  libpq().PQsetNoticeProcessor(
      opened->connection_, [](void*, const char*) {}, nullptr);
  TRY(opened->Query(kSettings, {}));
  return opened;
}

PostgresConnection::~PostgresConnection() { libpq().PQfinish(connection_); }

bool PostgresConnection::broken() const {
  return timed_out_ || read_only_ || libpq().PQstatus(connection_) != CONNECTION_OK;
}

bool PostgresConnection::dismissed() const {
  pollfd socket{libpq().PQsocket(connection_), POLLIN};
  return poll(&socket, 1, 0) != 0;
}

Result<PostgresConnection::Answer> PostgresConnection::Await(int sent, Duration limit) {
  if (sent == 0) return Unavailable(libpq().PQerrorMessage(connection_));
  const auto deadline = std::chrono::steady_clock::now() + limit;
  Answer answer(nullptr, libpq().PQclear);
  while (true) {
    const bool sending = libpq().PQflush(connection_) == 1;
    if (sending || libpq().PQisBusy(connection_)) {
      const auto left = std::chrono::ceil<Duration>(deadline - std::chrono::steady_clock::now());
      pollfd socket{libpq().PQsocket(connection_), static_cast<short>(sending ? POLLIN | POLLOUT : POLLIN)};
      timed_out_ = poll(&socket, 1, static_cast<int>(std::max(left, Duration()).count())) == 0;
      if (timed_out_) return Unavailable("it does not answer");
      if (libpq().PQconsumeInput(connection_) == 0) return Unavailable(libpq().PQerrorMessage(connection_));
    } else if (PGresult* const next = libpq().PQgetResult(connection_)) {
      answer.reset(next);  // An error ends a script, so it is the last result.
    } else {
      break;
    }
  }
  const ExecStatusType status = libpq().PQresultStatus(answer.get());
  if (status == PGRES_COMMAND_OK || status == PGRES_TUPLES_OK) return answer;
  Failure failure = Unavailable(libpq().PQresultErrorMessage(answer.get()));
  const char* const code = libpq().PQresultErrorField(answer.get(), PG_DIAG_SQLSTATE);
  const std::string_view state = code != nullptr ? code : "";
  if (state == kUniqueViolation) failure.value().kind = Error::kConflict;
  read_only_ = state == kReadOnlyTransaction;
  return failure;
}

Result<Rows> PostgresConnection::Query(const std::string& sql, const Parameters& parameters) {
  const Encoded encoded(parameters);
  const int count = static_cast<int>(parameters.size());
  auto statement = prepared_.find(sql);
  if (statement == prepared_.end()) {
    const std::string name = std::to_string(prepared_.size());
    TRY(Await(libpq().PQsendPrepare(connection_, name.c_str(), sql.c_str(), count, encoded.types.data()),
              kQueryLimit));
    statement = prepared_.emplace(sql, name).first;
  }
  TRY_ASSIGN(
      const Answer answer,
      Await(libpq().PQsendQueryPrepared(connection_, statement->second.c_str(), count, encoded.values.data(),
                                        encoded.lengths.data(), encoded.formats.data(), 1),
            kQueryLimit));
  Rows rows(libpq().PQntuples(answer.get()));
  const int columns = libpq().PQnfields(answer.get());
  for (int row = 0; row < std::ssize(rows); ++row) {
    rows[row].reserve(columns);
    for (int column = 0; column < columns; ++column) rows[row].push_back(ReadCell(answer.get(), row, column));
  }
  return rows;
}

Result<> PostgresConnection::Execute(const std::string& script) {
  TRY(Await(libpq().PQsendQuery(connection_, ("SET LOCAL statement_timeout = 0; " + script).c_str()),
            kScriptLimit));
  return {};
}

}  // namespace nimbus::sql
