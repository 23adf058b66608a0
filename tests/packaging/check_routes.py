"""Each package, and each way of building the source from another project, generates text.

The source is the checkout, so that ccache has most of it. With KIMI_FROM_GIT=1 it is the last
commit, fetched by each tool from a git URL and compiled afresh.
"""

import os
import re
import sys
import unittest

from support import BUILD, ROOT, UserTest, snippet

FROM_GIT = os.environ.get("KIMI_FROM_GIT") == "1"
URL = ROOT.as_uri()
AS_IN_CI = "-DKIMI_WERROR=ON"  # ccache tells compilations apart by their flags.


class RouteTest(UserTest):
    def make_venv(self, name):
        self.call(sys.executable, "-m", "venv", name)
        return self.folder / name / "bin"

    def assert_python_generates(self, venv):
        demo = self.call(venv / "python", "-c", "import kimi; print(kimi.demo_model())").strip()
        self.assertIn(str(venv.parent), demo)
        draft = self.call(venv / "python", "-c", "import kimi; print(kimi.demo_draft())")
        self.assertIn(str(venv.parent), draft)
        self.write("generate.py", snippet("README.md", "import kimi"))
        self.assert_generates(venv / "python", "generate.py", model=demo)

    def test_the_wheel(self):
        self.environment |= {"CMAKE_ARGS": f"{AS_IN_CI} -DKIMI_CUDA=OFF", "CXX": "c++"}
        self.call(self.make_venv("builder") / "pip", "wheel", ROOT)
        (wheel,) = self.folder.glob("libkimi-*-py3-none-*.whl")
        venv = self.make_venv("user")
        self.call(venv / "pip", "install", "--no-index", wheel)
        self.assert_python_generates(venv)

    @unittest.skipUnless(FROM_GIT, "KIMI_FROM_GIT is not 1")
    def test_pip_install_from_git(self):
        venv = self.make_venv("user")
        self.call(venv / "pip", "install", f"git+{URL}")
        self.assert_python_generates(venv)

    def run_cargo(self, source):
        dependencies = re.sub(
            r'git = "[^"]*"', source, snippet("docs/embedding.md", "[dependencies]")
        )
        package = '[package]\nname = "generate"\nversion = "0.0.0"\nedition = "2024"\n'
        self.write("Cargo.toml", package + dependencies)
        self.write("src/main.rs", snippet("docs/embedding.md", "fn main"))
        self.environment["CARGO_HOME"] = str(self.folder / "cargo")
        self.assert_generates("cargo", "run", "--")

    def test_cargo_builds_the_source(self):
        self.environment |= {"KIMI_FROM_SOURCE": "1", "KIMI_CMAKE_ARGS": AS_IN_CI}
        self.run_cargo(f'git = "{URL}"' if FROM_GIT else f'path = "{ROOT}/rust/kimi"')
        self.assertNotRegex(self.call("ldd", "target/debug/generate"), "kimi|absl|pcre")
        self.assert_generates("target/debug/generate")

    def test_cargo_finds_an_installed_library(self):
        self.call("cmake", "--install", BUILD, "--prefix", self.folder / "prefix")
        (description,) = self.folder.glob("prefix/**/kimi.pc")
        self.environment["PKG_CONFIG_PATH"] = str(description.parent)
        self.run_cargo(f'path = "{ROOT}/rust/kimi"')
        self.assertIn("libkimi.so.1", self.call("ldd", "target/debug/generate"))

    def test_fetch_content(self):
        """From a project with no build type, and targets of its own for Abseil and fmt."""
        commit = self.call("git", "-C", ROOT, "rev-parse", "HEAD").strip()
        source = f"GIT_REPOSITORY {URL} GIT_TAG {commit}" if FROM_GIT else f"SOURCE_DIR {ROOT}"
        fetch = re.sub(r"GIT_REPOSITORY[^)]*", source, snippet("docs/install.md", "FetchContent"))
        others = "".join(
            f"add_library({target} INTERFACE IMPORTED)\n" for target in ("absl::hash", "fmt::fmt")
        )
        self.copy("cpp/generate.cc")
        self.build_with_cmake(
            re.sub(
                r"find_package.*\n", others + fetch, snippet("docs/embedding.md", "find_package")
            ),
            AS_IN_CI,
            "-DKIMI_CUDA=OFF",
        )
        self.assert_generates("build/generate")
        self.assertIn("-O2", (self.folder / "build/build.ninja").read_text())

    def test_the_tarball_and_the_debian_package(self):
        """Unpacked. check_dockerfile.py installs the package."""
        self.call("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", self.folder)
        (tarball,) = self.folder.glob("libkimi-*.tar.gz")
        (package,) = self.folder.glob("libkimi_*.deb")
        self.call("tar", "xf", tarball)
        self.call("dpkg-deb", "--extract", package, "root")
        depends = self.call("dpkg-deb", "--field", package, "Depends")
        self.assertNotRegex(depends, "cuda|absl|fmt|mpi")
        self.assertRegex(depends, "libpng.*libjpeg.*libwebp|libjpeg.*libpng.*libwebp")
        if (BUILD / "lib/libkimi-mpi.so").exists():
            (module,) = self.folder.glob("libkimi-mpi_*.deb")
            self.assertIn("/libkimi-mpi.so", self.call("dpkg-deb", "--contents", module))
            self.assertFalse(list(self.folder.glob("root/**/libkimi-mpi.so")))
            self.assertIn("mpi", self.call("dpkg-deb", "--field", module, "Depends"))
        for prefix in self.folder / tarball.name.removesuffix(".tar.gz"), self.folder / "root/usr":
            self.assert_is_text(self.call(prefix / "bin/kimi", "run", "--temperature", "0"))
            self.assertTrue((prefix / "include/kimi.h").exists())
            needed = re.findall(
                r"NEEDED.*\[(.*?)\.so", self.shell(f"readelf -d {prefix}/lib/*.so.1")
            )
            self.assertEqual(set(needed), {"libc", "libgcc_s", "libm", "libstdc++"})


if __name__ == "__main__":
    unittest.main()
