// The data is `[slice, inner]`. Each thread owns one column of every `owner_count()`th slice, and goes through
// all updates in order. So repeated indices give what they would in sequence, with no atomics.
fn run(index: i32) {
    let owner = quotient(index, inner_count());
    let column = remainder(index, inner_count());
    if !FIRST_OPERAND_IS_RESULT {
        for (var slice = owner; slice < slice_count(); slice += owner_count()) {
            put(slice, column, data(slice, column));
        }
    }
    for (var pick = 0; pick < pick_count(); pick++) {
        let slice = picked(0, pick);
        if remainder(slice, owner_count()) == owner {
            put(slice, column, combine(current(slice, column), updates(pick, column)));
        }
    }
}
