# Its time goes to the libraries that it calls, so optimising it further would only slow the build.
add_compile_options($<$<CONFIG:Release>:-O1>)

nimbus_library(plane_process SOURCES providers/process.cc USES proto_reader)
nimbus_library(plane_workers SOURCES core/workers.cc USES Threads::Threads)
nimbus_library(plane_keyring SOURCES sandbox/keyring.cc USES common_base)

nimbus_library(plane_capture
  SOURCES providers/sidecar/capture.cc providers/sidecar/proxy_process.cc USES plane_process common_loop PACKAGES libnftables)
nimbus_library(plane_sidecar SOURCES providers/sidecar/protocol.cc USES proto_proxy)
nimbus_binary(nimbus-sidecar SOURCES providers/sidecar/main.cc USES plane_capture plane_sidecar egress_keys)
nimbus_binary(nimbus-launch SOURCES providers/sidecar/launch_main.cc)
target_compile_options(nimbus-launch PRIVATE -fno-sanitize=all)
target_link_options(nimbus-launch PRIVATE -fno-sanitize=all -static -s)
nimbus_library(plane_local_layout SOURCES providers/local/layout.cc providers/local/scope.cc USES plane_process)
nimbus_binary(nimbus-keeper
  SOURCES providers/local/container.cc providers/local/keeper_main.cc providers/local/network.cc providers/local/rootfs.cc
  USES plane_capture plane_local_layout)

nimbus_library(plane_images
  SOURCES providers/images/reference.cc providers/images/shipped.cc providers/images/source.cc providers/provider.cc USES plane_process proto_json_text)
nimbus_library(plane_confinement SOURCES providers/confinement.cc USES common_json)
nimbus_library(plane_engine SOURCES providers/engine/call.cc USES common_fetch proto_json_text)
nimbus_library(plane_local
  SOURCES providers/local/images.cc providers/local/provider.cc providers/local/runtime_spec.cc
  USES plane_confinement plane_images plane_local_layout proto_proxy)
nimbus_library(plane_docker
  SOURCES providers/docker/client.cc providers/docker/containers.cc providers/docker/images.cc providers/docker/provider.cc
  USES plane_confinement plane_engine plane_images plane_sidecar)
nimbus_library(plane_kubernetes
  SOURCES providers/kubernetes/client.cc providers/kubernetes/kubeconfig.cc providers/kubernetes/pod.cc providers/kubernetes/provider.cc
  USES plane_engine plane_images plane_sidecar proto_namespace)
nimbus_library(plane_providers
  SOURCES providers/janitor.cc providers/provider_spec.cc providers/providers.cc USES plane_decisions plane_docker plane_kubernetes plane_local)

nimbus_library(plane_sandbox
  SOURCES sandbox/daemon_client.cc sandbox/link.cc sandbox/proxy_client.cc
  USES plane_images plane_keyring common_fetch proto_daemon proto_json_text proto_namespace proto_proxy)
nimbus_binary(nimbus-probe SOURCES conformance/probe_main.cc)
nimbus_library(plane_conformance
  SOURCES conformance/lab.cc conformance/life_checks.cc conformance/origins.cc conformance/security_checks.cc
          conformance/suite.cc
  USES plane_providers plane_sandbox egress_keys)
nimbus_library(plane_decisions SOURCES decisions/routing.cc decisions/settings.cc decisions/sizing.cc USES proto_reader)
nimbus_library(plane_simulator
  SOURCES simulator/cloud.cc simulator/report.cc simulator/scenario.cc simulator/simulation.cc
  USES plane_decisions proto_namespace common_html)
target_compile_options(plane_simulator PRIVATE $<$<CONFIG:Release>:-O2>)
file(GLOB scenarios CONFIGURE_DEPENDS simulator/scenarios/*.yaml)
foreach(scenario IN LISTS scenarios)
  cmake_path(GET scenario FILENAME name)
  configure_file(${scenario} ${CMAKE_BINARY_DIR}/share/nimbus/scenarios/${name} COPYONLY)
endforeach()
nimbus_library(plane_store
  SOURCES store/changes.cc store/claims.cc store/encoding.cc store/postgres.cc store/postgres_connection.cc
          store/sandboxes.cc store/schema.cc store/sqlite.cc store/store.cc
  USES plane_decisions proto_api proto_json_text proto_namespace Threads::Threads PACKAGES libpq sqlite3)
nimbus_library(plane_check_queue
  SOURCES store/embedded_queue.cc store/redis_queue.cc USES common_base PACKAGES hiredis)
nimbus_library(plane_core
  SOURCES core/api_keys.cc core/checks.cc core/enforcer.cc core/fleet.cc core/lifecycle.cc core/monitor.cc
          core/namespaces.cc core/recorder.cc core/verdicts.cc
  USES plane_check_queue plane_sandbox plane_store plane_workers)

nimbus_library(plane_api
  SOURCES api/admin_routes.cc api/e2b_options.cc api/e2b_routes.cc api/front.cc api/gateway.cc api/metrics.cc
          api/namespace_routes.cc api/preview.cc api/record_routes.cc api/relay.cc api/route.cc api/router.cc
          api/sandbox_routes.cc api/step.cc
  USES plane_core common_metrics)
nimbus_library(plane_server SOURCES conformance/schedule.cc server.cc USES plane_api plane_conformance)

nimbus_test(controlplane_test
  SOURCES sandbox/keyring_test.cc core/workers_test.cc api/e2b_options_test.cc api/preview_test.cc core/verdicts_test.cc
          providers/images/reference_test.cc
  USES plane_api plane_local egress_check)
nimbus_test(decisions_test SOURCES decisions/decisions_test.cc simulator/simulation_test.cc USES plane_simulator)
# tests/pools runs it again, with Postgres and Redis.
nimbus_test(store_test SOURCES store/store_test.cc USES plane_check_queue plane_store)

# tests/bench/pools.py builds it.
add_executable(store_bench EXCLUDE_FROM_ALL)
nimbus_configure(store_bench SOURCES store/store_bench.cc USES plane_core)
set_target_properties(store_bench PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/tests)
