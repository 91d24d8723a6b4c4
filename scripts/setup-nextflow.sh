#!/usr/bin/env bash
# Usage: setup-nextflow.sh VERSION NAME
# Installs Nextflow as .tools/bin/NAME, from the jars that its makers publish to Maven Central.
# A program of that name already on PATH is used instead.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/tools.sh
version=$1 name=$2

if own=$(find_own "$name"); then
    write_launcher "$name" <<LAUNCHER
export PATH="\$PATH:\$root/.venv/bin:\$root/.tools/bin"
exec $(printf %q "$own") "\$@"
LAUNCHER
    exit
fi

has_java() {
    local major
    major=$(java -version 2>&1 | sed -n 's/.* version "\([0-9]*\).*/\1/p') && [ "${major:-0}" -ge 17 ]
}
has_java || { install_as_root default-jre-headless && has_java; } ||
    fail "Nextflow needs Java 17 or later. Install it (Debian and Ubuntu: default-jre-headless; macOS: brew install openjdk@17)"
command -v mvn >/dev/null || install_as_root maven ||
    fail "Nextflow is not installed. Install Nextflow 24.10 or later, or Maven (package maven) so that it can be fetched"

# Nextflow 25.04.4 names a tracing library and a parser release that are not on Maven Central.
exclusions='' parser=''
if [ "$version" = 25.04.4 ]; then
    exclusions='<exclusions><exclusion><groupId>io.seqera</groupId><artifactId>lib-trace</artifactId></exclusion></exclusions>'
    parser='<dependency><groupId>io.nextflow</groupId><artifactId>nf-lang</artifactId><version>25.04.0</version></dependency>'
fi

echo "Installing Nextflow $version into .tools."
home=.tools/nextflow-$version
rm -rf "$home"
mkdir -p "$home"
cat >"$home/pom.xml" <<POM
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>fateflow</groupId><artifactId>nextflow-jars</artifactId><version>1</version>
  <dependencies>
    <dependency><groupId>io.nextflow</groupId><artifactId>nextflow</artifactId><version>$version</version>$exclusions</dependency>
    $parser
  </dependencies>
</project>
POM
mvn --quiet --batch-mode --file "$home/pom.xml" dependency:copy-dependencies -DincludeScope=runtime -DoutputDirectory=lib ||
    fail "Maven could not fetch Nextflow $version. Check the network, or install Nextflow 24.10 or later yourself"

opens=$(printf -- '--add-opens=java.base/%s=ALL-UNNAMED ' \
    java.{lang,io,nio,net,util,util.regex,util.concurrent.locks,util.concurrent.atomic,nio.file.spi} \
    sun.nio.{ch,fs} sun.net.www.protocol.{http,https,ftp,file} jdk.internal.{misc,vm})
write_launcher "$name" <<LAUNCHER
export PATH="\$PATH:\$root/.venv/bin:\$root/.tools/bin"
export NXF_OFFLINE=\${NXF_OFFLINE:-true} NXF_PLUGINS_DEFAULT=\${NXF_PLUGINS_DEFAULT:-false} NXF_DISABLE_CHECK_LATEST=true
export NXF_CLI="nextflow \$*"
export LANG=\${LANG:-C.UTF-8} # With no locale, Java reads arguments and file names as ASCII.
classes=\$root/$home/classes.jsa
exec java -Dfile.encoding=UTF-8 -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Xms256m -Xlog:disable \\
    "-XX:\$([ -e "\$classes" ] && echo SharedArchiveFile || echo ArchiveClassesAtExit)=\$classes" \\
    \${NXF_OPTS:-} $opens -cp "\$root/$home/lib/*" nextflow.cli.Launcher "\$@"
LAUNCHER

# The first run leaves an archive of Java's classes, which takes a quarter off the start of every later one.
root=$PWD first=$(mktemp -d)
trap 'rm -rf "$first"' EXIT
(cd "$first" && "$root/.tools/bin/$name" -quiet run "$root" -stub-run --counts "$root/$home/pom.xml" >/dev/null) ||
    fail "Nextflow $version was installed but does not run. Check the Java on PATH, remove .tools/bin/$name"
