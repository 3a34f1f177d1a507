fn run(index: i32) {
    put(index, element(index));
}
