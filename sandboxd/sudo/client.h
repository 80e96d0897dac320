#pragma once

namespace nimbus::sandboxd {

// What sandboxd does when it is called `sudo`. Gives the exit code.
int SudoMain(int argc, char** argv);

}  // namespace nimbus::sandboxd
