jobs: {length: 7d, sizes: {512: 60, 8: 40}, reportsCheckpoints: true}
storms: {perYear: 2}
