def test_the_python_page_runs(run_page):
    assert run_page("python.md")["hessians"].tolist() == [[[12, 0], [0, 48]], [[108, 0], [0, 192]]]
