// A pool of connections to Postgres.
#include <condition_variable>
#include <mutex>
#include <thread>

#include "common/base/log.h"
#include "controlplane/store/postgres_connection.h"

namespace nimbus::sql {
namespace {

constexpr int kMaxConnections = 16;
constexpr Duration kReconnectPause{200};

using Connection = std::unique_ptr<PostgresConnection>;

class Postgres final : public Database {
 public:
  Postgres(Secret url, Connection first) : url_(std::move(url)) { idle_.push_back(std::move(first)); }

  Result<Rows> Query(const std::string& sql, const Parameters& parameters) override {
    return With([&](Session& session) { return session.Query(sql, parameters); });
  }

  Result<> Execute(const std::string& script) override {
    return With([&](Session& session) { return session.Execute(script); });
  }

  // Always waits for the disk: a commit that did not would be lost when Postgres alone crashes.
  Result<> Transact(Survives /*survives*/, const std::function<Result<>(Session&)>& work) override {
    return With([&](PostgresConnection& connection) -> Result<> {
      TRY(connection.Query("BEGIN", {}));
      Result<> outcome = work(connection);
      if (outcome || !connection.broken()) TRY(connection.Query(outcome ? "COMMIT" : "ROLLBACK", {}));
      return outcome;
    });
  }

 private:
  template <typename Work>
  std::invoke_result_t<Work, PostgresConnection&> With(Work work) {
    Result<Connection> connection = Borrow();
    if (!connection) return Failure(connection.error());
    auto result = work(**connection);
    if (!result && (*connection)->broken()) *connection = nullptr;
    const std::lock_guard lock(mutex_);
    *connection ? idle_.push_back(std::move(*connection)) : GoAway(result.error());
    --borrowed_;
    freed_.notify_one();
    return result;
  }

  Result<Connection> Borrow() {
    std::unique_lock lock(mutex_);
    freed_.wait(lock, [this] { return away_ || borrowed_ < kMaxConnections; });
    if (away_) return Failure(*away_);
    ++borrowed_;
    for (; !idle_.empty(); idle_.pop_back()) {
      if (idle_.back()->dismissed()) continue;
      Connection connection = std::move(idle_.back());
      idle_.pop_back();
      return connection;
    }
    lock.unlock();
    Result<Connection> opened = PostgresConnection::Open(url_);
    if (opened) return opened;
    lock.lock();
    --borrowed_;
    GoAway(opened.error());
    return opened;
  }

  // From now on only Reconnect waits for the server.
  void GoAway(const Error& error) {
    if (!away_) log::Warning("{}", error.message);
    away_ = error;
    idle_.clear();
    freed_.notify_all();
    went_away_.notify_all();
  }

  void Reconnect(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    while (went_away_.wait(lock, stop, [this] { return away_.has_value(); }) && !stop.stop_requested()) {
      lock.unlock();
      Result<Connection> opened = PostgresConnection::Open(url_);
      if (!opened) std::this_thread::sleep_for(kReconnectPause);
      lock.lock();
      if (!opened) continue;
      log::Info("the database is back");
      idle_.push_back(std::move(*opened));
      away_.reset();
    }
  }

  const Secret url_;
  std::mutex mutex_;
  std::condition_variable freed_;
  std::condition_variable_any went_away_;
  std::vector<Connection> idle_;
  int borrowed_ = 0;
  std::optional<Error> away_;
  std::jthread reconnecting_{[this](const std::stop_token& stop) { Reconnect(stop); }};
};

}  // namespace

Result<std::unique_ptr<Database>> OpenPostgres(const std::string& url) {
  TRY_ASSIGN(Connection first, PostgresConnection::Open(Secret(url)));
  return std::make_unique<Postgres>(Secret(url), std::move(first));
}

}  // namespace nimbus::sql
