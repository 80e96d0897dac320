#include <fcntl.h>
#include <sqlite3.h>

#include <map>
#include <mutex>

#include "controlplane/store/ballast.h"
#include "controlplane/store/sql.h"

namespace nimbus::sql {
namespace {

constexpr int kBusyTimeoutMillis = 5000;
constexpr std::string_view kInMemory = ":memory:";

// All that our statements say differently in SQLite. It has one writer at a time, and so needs no locks.
constexpr std::pair<std::string_view, std::string_view> kDialect[] = {
    {" FOR UPDATE SKIP LOCKED", ""},
    {" FOR UPDATE", ""},
    {" FOR SHARE", ""},
    {"pg_advisory_xact_lock", ""},
    {"BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY", "INTEGER PRIMARY KEY AUTOINCREMENT"},
    {"BYTEA", "BLOB"},
    {"json_array_elements_text", "json_each"},
    {"::json", ""},
    {"strpos", "instr"},
    {"$", "?"},
};

std::string Translate(std::string sql) {
  for (const auto& [from, to] : kDialect) {
    for (size_t at = sql.find(from); at != std::string::npos; at = sql.find(from, at))
      sql.replace(at, from.size(), to);
  }
  return sql;
}

int Bind(sqlite3_stmt* statement, int index, const Parameter& parameter) {
  // SQLite would take a null pointer for NULL.
  const auto start = [](std::string_view bytes) { return bytes.empty() ? "" : bytes.data(); };
  if (const auto* number = std::get_if<int64_t>(&parameter))
    return sqlite3_bind_int64(statement, index, *number);
  if (const auto* text = std::get_if<std::string_view>(&parameter)) {
    return sqlite3_bind_text64(statement, index, start(*text), text->size(), SQLITE_STATIC, SQLITE_UTF8);
  }
  if (const auto* blob = std::get_if<Blob>(&parameter)) {
    return sqlite3_bind_blob64(statement, index, start(blob->bytes), blob->bytes.size(), SQLITE_STATIC);
  }
  return sqlite3_bind_null(statement, index);
}

Cell ReadColumn(sqlite3_stmt* statement, int column) {
  const int type = sqlite3_column_type(statement, column);
  if (type == SQLITE_NULL) return {};
  if (type == SQLITE_INTEGER) return {false, sqlite3_column_int64(statement, column)};
  const auto* bytes = static_cast<const char*>(sqlite3_column_blob(statement, column));
  return {false, 0, bytes ? std::string(bytes, sqlite3_column_bytes(statement, column)) : ""};
}

class Sqlite final : public Database {
 public:
  ~Sqlite() override {
    for (const auto& [sql, statement] : statements_) sqlite3_finalize(statement);
    sqlite3_close(connection_);
  }

  Result<> Open(const std::string& path) {
    if (path != kInMemory) {
      // SQLite would let everyone read it.
      if (!Exists(path)) TRY(OpenFile(path, O_WRONLY | O_CREAT, 0600));
      ballast_.emplace(path + "-reserve");
    }
    if (sqlite3_open_v2(path.c_str(), &connection_, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, nullptr) !=
        SQLITE_OK) {
      return LastError();
    }
    sqlite3_busy_timeout(connection_, kBusyTimeoutMillis);
    return Execute(
        "PRAGMA journal_mode = WAL; PRAGMA foreign_keys = ON; PRAGMA secure_delete = FAST;"
        "PRAGMA synchronous = FULL");
  }

  Result<Rows> Query(const std::string& sql, const Parameters& parameters) override {
    return WithRoom([&] { return Run(sql, parameters); });
  }

  Result<> Execute(const std::string& script) override {
    return WithRoom([&] { return RunScript(script); });
  }

  Result<> Transact(Survives survives, const std::function<Result<>(Session&)>& work) override {
    return WithRoom([&] { return RunTransaction(survives, work); });
  }

  Result<> TransactIfRoom(Survives survives, const std::function<Result<>(Session&)>& work) override {
    const std::lock_guard lock(mutex_);
    // The log may still have room, but what went there would later take the ballast.
    if (ballast_ && ballast_->IsNeeded()) return Fail(Error::kExhausted, "the database's disk is full");
    disk_full_ = false;
    Result<> outcome = RunTransaction(survives, work);
    if (!outcome && disk_full_) outcome.error().kind = Error::kExhausted;
    return outcome;
  }

 private:
  // On a full disk, a call that is not part of a transaction gets some of the ballast, and is made again.
  template <typename Call>
  std::invoke_result_t<Call> WithRoom(Call call) {
    const std::lock_guard lock(mutex_);
    if (!ballast_ || !sqlite3_get_autocommit(connection_)) return call();
    ballast_->Restore();
    while (true) {
      disk_full_ = false;
      auto outcome = call();
      if (outcome || !disk_full_ || !ballast_->ReleaseSome()) return outcome;
    }
  }

  Result<Rows> Run(const std::string& sql, const Parameters& parameters) {
    sqlite3_stmt*& statement = statements_[sql];
    if (!statement &&
        sqlite3_prepare_v2(connection_, Translate(sql).c_str(), -1, &statement, nullptr) != SQLITE_OK)
      return LastError();
    const std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> reset_after(statement, sqlite3_reset);
    for (size_t i = 0; i < parameters.size(); ++i) {
      if (Bind(statement, static_cast<int>(i) + 1, parameters[i]) != SQLITE_OK) return LastError();
    }
    Rows rows;
    int step = 0;
    while ((step = sqlite3_step(statement)) == SQLITE_ROW) {
      Row& row = rows.emplace_back();
      for (int i = 0; i < sqlite3_column_count(statement); ++i) row.push_back(ReadColumn(statement, i));
    }
    if (step != SQLITE_DONE) return LastError();
    return rows;
  }

  Result<> RunScript(const std::string& script) {
    if (sqlite3_exec(connection_, Translate(script).c_str(), nullptr, nullptr, nullptr) != SQLITE_OK)
      return LastError();
    return {};
  }

  Result<> RunTransaction(Survives survives, const std::function<Result<>(Session&)>& work) {
    if (survives == Survives::kCrash) TRY(RunScript("PRAGMA synchronous = NORMAL"));
    Result<> outcome = Run("BEGIN IMMEDIATE", {}).and_then([&](const Rows&) { return work(*this); });
    if (outcome) outcome = Run("COMMIT", {}).map([](const Rows&) {});
    if (!sqlite3_get_autocommit(connection_)) TRY(RunScript("ROLLBACK"));
    if (survives == Survives::kCrash) TRY(RunScript("PRAGMA synchronous = FULL"));
    return outcome;
  }

  Failure LastError() {
    const int code = sqlite3_extended_errcode(connection_);
    if (code == SQLITE_FULL || code == SQLITE_IOERR_SHMSIZE) disk_full_ = true;
    const bool taken = code == SQLITE_CONSTRAINT_UNIQUE;
    return Fail(taken ? Error::kConflict : Error::kUnavailable, "cannot use the database: {}",
                sqlite3_errmsg(connection_));
  }

  std::recursive_mutex mutex_;
  std::optional<Ballast> ballast_;
  bool disk_full_ = false;
  sqlite3* connection_ = nullptr;
  std::map<std::string, sqlite3_stmt*> statements_;
};

}  // namespace

Result<std::unique_ptr<Database>> OpenSqlite(const std::string& path) {
  auto database = std::make_unique<Sqlite>();
  TRY(Within("cannot open " + path, database->Open(path)));
  return database;
}

}  // namespace nimbus::sql
