"""What the engines share that go through the labels one at a time."""
