#pragma once

#include <string>
#include <unordered_map>

#include "common/base/crypto.h"
#include "controlplane/store/sql.h"

struct pg_conn;
struct pg_result;

namespace nimbus::sql {

// One connection to Postgres, for one thread at a time. No call waits for a silent server for long.
class PostgresConnection final : public Session {
 public:
  static Result<std::unique_ptr<PostgresConnection>> Open(const Secret& url);
  ~PostgresConnection() override;

  Result<Rows> Query(const std::string& sql, const Parameters& parameters) override;
  Result<> Execute(const std::string& script) override;

  // The server closed it, or did not answer in time.
  bool broken() const;
  // Of an idle connection: the server has said something, which can only be goodbye.
  bool dismissed() const;

 private:
  using Answer = std::unique_ptr<pg_result, void (*)(pg_result*)>;

  explicit PostgresConnection(pg_conn* connection) : connection_(connection) {}
  // `sent` is what the PQsend function returned.
  Result<Answer> Await(int sent, Duration limit);

  pg_conn* connection_;
  bool timed_out_ = false;
  bool read_only_ = false;  // The server has stopped taking writes, so its name may be about to move.
  std::unordered_map<std::string, std::string> prepared_;  // Names by SQL.
};

}  // namespace nimbus::sql
