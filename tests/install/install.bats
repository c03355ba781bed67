# Run by `make test-install`. Each way of installing builds kiln afresh, from the last commit.
bats_require_minimum_version 1.5.0

setup_file() {
    local source=$BATS_TEST_DIRNAME/../..
    unset MAKEFLAGS MAKELEVEL BUILD KILN_EXEC_PATH
    # Not under Bats' own folder, which other users cannot enter.
    TOP=$(mktemp -d -t kiln-install.XXXXXX)
    export TOP
    chmod 755 "$TOP"
    if [[ -e $source/.git ]]; then
        git clone --quiet "file://$(realpath "$source")" "$TOP/origin"
    else
        make -s -C "$source" dist BUILD="$TOP/unpacked"
        mkdir "$TOP/origin" && cd "$TOP/origin" || return
        tar -xf "$TOP"/unpacked/kiln-*.tar.gz --strip-components 1
        git init --quiet && git add . && git -c user.name=test -c user.email=test commit -qm test
    fi
}

teardown_file() {
    rm -rf "$TOP"
}

setup() {
    mkdir -m 755 "$TOP/$BATS_TEST_NUMBER" && cd "$TOP/$BATS_TEST_NUMBER" || return
}

as_user() {
    if ((EUID == 0)); then
        setpriv --reuid 65534 --regid 65534 --clear-groups "$@"
    else
        "$@"
    fi
}

# With nothing but the installation $1, tunes a kernel and checks it from C.
tunes_as_a_user() {
    local home="$PWD/a user"
    mkdir -m 777 "$home"
    # shellcheck disable=SC2016 # the inner shell expands them
    as_user env -i HOME="$home" PATH="$1/bin:/usr/bin:/bin" KILN_LOCK="$home/lock" bash -eux -c '
        [ "$(id -u)" != 0 ]
        mkdir "$HOME/my work" && cd "$HOME/my work"
        [ "$(kiln --exec-path)" = "$0/libexec/kiln" ]
        cp "$0/share/kiln/examples/dense.kiln" "my dense.kiln"
        kiln tune "my dense.kiln" --name dense --trials 24 --db "my db.jsonl" -o "my kernels"
        [ "$(kiln report --json "my db.jsonl" | jq -r ".tasks[0].kind")" = measured ]
        cc "$0/share/kiln/examples/call_dense.c" -I"my kernels" "my kernels/libdense.a" -lgomp -lm
        ./a.out
        kiln report "my db.jsonl" --html "my report.html"
        kiln help tutorial >tutorial.md
        kiln doctor
        ls "$0"/share/man/man1/kiln-tune.1* "$0"/share/man/man5/kiln-workload.5*' "$1"
}

@test "from the tarball, without git, kiln tunes for a user once it is moved and the source is gone" {
    make -s -C "$TOP/origin" dist BUILD="$PWD/dist"
    tar -xf dist/kiln-*.tar.gz
    mv kiln-*/ source
    mkdir no-git
    ln -s /bin/false no-git/git
    PATH=$PWD/no-git:$PATH make -s -C source install DESTDIR="$PWD/stage dir" PREFIX='/opt/my kiln'
    PATH=$PWD/no-git:$PATH make -s -C source dist
    cmp dist/kiln-*.tar.gz source/build/kiln-*.tar.gz
    mv "stage dir/opt/my kiln" 'moved kiln'
    rm -rf source 'stage dir'
    tunes_as_a_user "$PWD/moved kiln"
}

@test "from the Debian package, kiln tunes for a user once the source is gone" {
    git clone --quiet "file://$TOP/origin" source
    make -s -C source deb
    mv source/build/kiln_*.deb kiln.deb
    rm -rf source
    local package depends
    depends=", $(dpkg-deb --field kiln.deb Depends),"
    for package in libllvm libjansson libxxhash libxgboost libgomp1 binutils jq parallel; do
        [[ $depends == *", $package"* ]]
    done
    # Only unpacked, to leave this system as it is. `make test-clean-system` has apt install it.
    dpkg-deb --extract kiln.deb root
    tunes_as_a_user "$PWD/root/usr"
}

@test "from a clone, kiln tunes for a user once the checkout is moved away, and uninstalls" {
    git clone --quiet "file://$TOP/origin" 'my source'
    (umask 077 && make -s -C 'my source' install PREFIX="$PWD/my kiln")
    [ -z "$(git -C 'my source' status --porcelain)" ]
    mkdir -m 700 away
    mv 'my source' away/source
    tunes_as_a_user "$PWD/my kiln"
    make -s -C away/source uninstall PREFIX="$PWD/my kiln"
    [ -z "$(find 'my kiln' ! -type d)" ]
}
